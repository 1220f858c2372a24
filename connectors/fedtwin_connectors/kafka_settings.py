"""The `[kafka]` table of `plant.toml`."""

from typing import Literal, Self

from pydantic import Field, field_validator, model_validator

from fedtwin_connectors.brokers import BrokerSettings, Name


class KafkaSettings(BrokerSettings):
    bootstrap_servers: Name
    group: Name | None = None
    sasl: Literal["PLAIN", "SCRAM-SHA-256", "SCRAM-SHA-512"] | None = None
    session_timeout_s: float = Field(10, ge=1, le=300)  # how long the partitions of a crashed consumer wait
    publish_topic: Name | None = None

    @field_validator("sasl", mode="before")
    @classmethod
    def _any_case(cls, name: object) -> object:
        return name.upper() if isinstance(name, str) else name

    @model_validator(mode="after")
    def _usable(self) -> Self:
        if "@" in self.bootstrap_servers:
            raise ValueError("`bootstrap_servers` takes only host:port; the login has its own keys")
        if bool(self.sasl) != bool(self.username):
            raise ValueError('`username` goes together with `sasl`: "PLAIN", "SCRAM-SHA-256" or "SCRAM-SHA-512"')
        if self.publish_topic in self.topics:
            raise ValueError("`publish_topic` must not be among the `topics`, or advice would come back as events")
        return self
