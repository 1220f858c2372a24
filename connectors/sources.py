"""The `[sources]` of `plant.toml`: how a plant's own tables become events."""

from typing import Annotated, Literal, Self

from pydantic import Field, model_validator

from connectors.names import fold
from connectors.spelling import Spelling
from twins.events import KINDS, PLACES
from twins.plant import Section


class Column(Section):
    column: str


class Constant(Section):
    constant: str | float


class Fields(Section):
    """Where the fields of an event come from. What a source sets holds for each of its events that does not."""

    # A plain string names a column ...
    heat: str | Constant | None = None
    time: str | None = None
    end: str | None = None
    received: str | None = None
    id: str | None = None
    value: str | Constant | None = None
    # ... except here, where it is the field itself.
    unit: str | Column | None = None
    kind: str | Column | None = None
    name: str | Column | None = None
    where: str | Column | None = None

    columns: list[str] | dict[str, str] | None = Field(None, min_length=1)  # a wide table: column, or column = name
    scale: float = 1
    missing: list[float] = Field(default_factory=list)  # the numbers that stand for no value, before `scale`
    only: dict[str, str] = Field(default_factory=dict)  # column = text
    when: Literal["before", "during", "after"] | None = None


class Origin(Spelling):
    file: str | None = None
    url: str | None = None
    query: str | None = None
    password_env: str | None = None

    @model_validator(mode="after")
    def _file_or_query(self) -> Self:
        if (self.file is None) == (self.url is None) or (self.url is None) != (self.query is None):
            raise ValueError("give either `file`, or `url` and `query`")
        return self


class TimesTable(Origin):
    """A second table, which has the times of the amounts in the first."""

    on: list[str] = Field(default_factory=list)  # the columns that pair their rows; by default that of the heat


class Source(Origin, Fields):
    events: list[Fields] = Field(default_factory=list)
    times: TimesTable | None = None
    duration_min: str | Annotated[float, Field(gt=0, le=100_000)] | None = None

    @model_validator(mode="after")
    def _complete(self) -> Self:
        for event in self.each_event():
            for key in ("unit", "kind", "name"):
                if not getattr(event, key):
                    raise ValueError(f"an event has no `{key}`")
            for text, known in ((event.kind, KINDS), (event.where, PLACES)):
                if isinstance(text, str) and fold(text) not in known:
                    raise ValueError(
                        f"{text!r} is not one of {', '.join(known)}; for a column, write {{ column = ... }}"
                    )
            if event.value is None and not (isinstance(event.kind, str) and fold(event.kind) == "marker"):
                raise ValueError(f"the event {event.name} has no `value`")
            if event.time is None and event.when is None:
                raise ValueError(f"the event {event.name} needs `time`, or `when` if the table has no time for it")
            if event.when and event.heat is None:
                raise ValueError("`when` needs `heat`")
            if event.when and event.time and not (event.end or self.duration_min):
                raise ValueError("`when` with `time` needs `end` or `duration_min`")
            if self.times and not (self.times.on or isinstance(self.heat, str)):
                raise ValueError("`times` needs `on`, or the source's `heat`, to pair the rows")
        return self

    def each_event(self) -> list[Fields]:
        """The events with all their fields, and with `columns` spelled out."""
        shared = {key: getattr(self, key) for key in Fields.model_fields}
        events = []
        for entry in self.events or [Fields()]:
            event = Fields.model_construct(**shared | {key: getattr(entry, key) for key in entry.model_fields_set})
            if event.columns is None:
                events.append(event)
                continue
            for column in event.columns:
                name = event.columns[column] if isinstance(event.columns, dict) else event.name or column
                time = event.time or (column if self.times else None)
                events.append(event.model_copy(update={"name": name, "value": column, "time": time}))
        return events
