"""The `[mqtt]` table of `plant.toml`."""

import re

from pydantic import Field, field_validator

from fedtwin_connectors.brokers import BrokerSettings, Name


class MqttSettings(BrokerSettings):
    host: Name
    port: int | None = Field(None, ge=1, le=65535)  # 1883, or 8883 with TLS
    client_id: Name | None = None

    @field_validator("host")
    @classmethod
    def _bare(cls, host: str) -> str:
        if re.search(r"[/@\s]", host) or host.count(":") == 1:
            raise ValueError("takes only a name or an address; `port`, `tls` and the login have their own keys")
        return host

    @field_validator("topics")
    @classmethod
    def _filters(cls, topics: list[str]) -> list[str]:
        for topic in topics:
            if not re.fullmatch(r"((\+|[^+#/]*)/)*(\+|#|[^+#/]*)", topic):
                raise ValueError(f"in {topic!r}, + and # must each stand for a whole level, and # for the last")
        return topics
