"""The `[kafka]` table of `plant.toml`."""

from pydantic import Field

from twins.plant import Section


class KafkaSettings(Section):
    bootstrap_servers: str = Field(min_length=1)
    topics: list[str] = Field(min_length=1)
    group: str | None = Field(None, min_length=1)
