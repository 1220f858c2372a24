"""The `[sources]` of `plant.toml`: how a plant's own tables become events."""

from typing import Annotated, Final, Literal, Self

from pydantic import Field, model_validator

from fedtwin_connectors.credentials import Password
from fedtwin_connectors.names import fold
from fedtwin_connectors.spelling import Shape, Spelling
from fedtwin_connectors.units import conversion
from fedtwin_twins.events import KINDS, PLACES
from fedtwin_twins.plant import Section

NEEDED: Final = ("time", "unit", "heat", "kind", "name", "value")  # the columns of the event table
OPTIONAL: Final = ("end", "where", "received", "id", "untimed")
Moment = str | tuple[str, str]  # a column, or that of the date and that of the time of day


class Column(Section):
    column: str


class Constant(Section):
    constant: str | float


class Fields(Section):
    """Where the fields of an event come from. What a source sets holds for each of its events that does not."""

    # A plain string names a column ...
    heat: str | Constant | None = None
    time: Moment | None = None
    end: Moment | None = None
    received: Moment | None = None
    id: str | None = None
    value: str | Constant | None = None
    # ... except here, where it is the field itself.
    unit: str | Column | None = None
    kind: str | Column | None = None
    name: str | Column | None = None
    where: str | Column | None = None
    material: str | Column | None = None  # whose assay this is; `name` is then the element
    given_in: str | Column | None = None  # the unit of the value

    columns: list[str] | dict[str, str] | None = Field(None, min_length=1)  # a wide table: column, or column = name
    scale: float = 1
    per: str | None = None  # a column that the value is divided by
    missing: list[float] = Field(default_factory=list)  # the numbers that stand for no value, before `scale`
    only: dict[str, str] = Field(default_factory=dict)  # column = text
    when: Literal["before", "during", "after"] | None = None
    held: bool = False  # the value is repeated with every scan
    running: str | None = None  # a column that is 0, false or off while a rate is nil, whatever its meter shows

    @property
    def named_by_row(self) -> bool:
        return any(isinstance(field, Column) for field in (self.kind, self.name, self.where))


class Origin(Spelling, Password):
    file: str | None = None
    url: str | None = Field(None, repr=False)  # It may hold a password.
    query: str | None = None

    @model_validator(mode="after")
    def _one_origin(self) -> Self:
        given = [self.file, self.url, getattr(self, "topic", None)]
        if given.count(None) != len(given) - 1 or (self.url is None) != (self.query is None):
            raise ValueError("give either `file`, or `url` and `query`, or `topic`")
        return self


class TimesTable(Origin):
    """A second table, which has the times of the amounts in the first."""

    on: list[str] = Field(default_factory=list)  # the columns that pair their rows; by default that of the heat


class Source(Origin, Fields, Shape):
    topic: str | None = Field(None, min_length=1)
    events: list[Fields] = Field(default_factory=list)
    times: TimesTable | None = None
    duration_min: str | Annotated[float, Field(gt=0, le=100_000)] | None = None
    newest_first: bool = False  # of totals without times
    aliases: dict[str, str] = Field(default_factory=dict)
    heat_digits: int | None = Field(None, ge=1, le=30)  # to which a heat number is filled with leading zeros
    clock_ahead_s: float = Field(0, ge=-86_400, le=86_400)  # of the clock that wrote its times

    # A query is polled if it has one of the first two.
    watermark: str | None = None  # the column that grows when a row is added or changed
    poll_s: float | None = Field(None, ge=0.1)
    overlap_min: float = Field(120, ge=0, le=100_000)
    reread_h: float = Field(24, gt=0)

    @property
    def polled(self) -> bool:
        return self.watermark is not None or self.poll_s is not None

    @property
    def borrows_times(self) -> bool:
        return not self.native and self.duration_min is None and any(each.time is None for each in self.each_event())

    @property
    def keyed_by_id(self) -> bool:
        """A query shows the present state, so there a row's earlier state is void, unless `received` dates it."""
        return bool(self.query and self.id) and not any(event.received for event in self.each_event())

    @property
    def revises(self) -> bool:
        """Whether an import takes back what a row gave before. A heat has each total only once."""
        return self.keyed_by_id or any(event.when for event in self.each_event())

    @property
    def wide(self) -> bool:
        """Whether each row can give all of the source's signals."""
        return not self.native and not any(
            each.only or each.material or each.named_by_row for each in self.each_event()
        )

    @model_validator(mode="after")
    def _can_be_live(self) -> Self:
        if self.polled and self.query is None:
            raise ValueError("`watermark` and `poll_s` need a `query`")
        if (self.polled or self.topic) and not self.native:
            if self.times:
                raise ValueError("a live source cannot have `times`: join the tables in the query")
            if any(event.time is None for event in self.each_event()):
                raise ValueError('a live source needs `time`; a message that has none can take "$time"')
        return self

    @model_validator(mode="after")
    def _complete(self) -> Self:
        if self.native:
            if mapped := self.model_fields_set & {*Fields.model_fields, "events", "times", "duration_min"} - {"unit"}:
                raise ValueError(f"a native source has the event table's columns, and takes no `{min(mapped)}`")
            return self
        for event in self.each_event():
            _check_signal(event)
            for key in ("kind", "name") if event.material else ("unit", "kind", "name"):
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
            if event.when and event.heat is None and not self.duration_min:
                raise ValueError("`when` needs `heat`, or `duration_min` if each row is a heat of its own")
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
            if event.material and not event.kind:
                event = event.model_copy(update={"kind": "setting"})
            if event.columns is None:
                events.append(event)
                continue
            for column in event.columns:
                name = event.columns[column] if isinstance(event.columns, dict) else event.name or column
                time = event.time or (column if self.times else None)
                events.append(event.model_copy(update={"name": name, "value": column, "time": time}))
        return events


def _check_signal(event: Fields) -> None:
    if not isinstance(event.kind, str):
        return
    kind = fold(event.kind)
    if event.material and kind != "setting":
        raise ValueError('`material` gives an assay, whose `kind` is "setting"; an addition has its material in `name`')
    if event.held and kind not in ("measurement", "setting"):
        raise ValueError(f"`held` is for a measurement or a setting, and {event.name} is a {kind}")
    if event.running and kind != "rate":
        raise ValueError(f"`running` is for a rate, and {event.name} is a {kind}")
    name = event.name if isinstance(event.name, str) else ""
    if isinstance(event.given_in, str) and kind != "marker" and (name or kind == "addition"):  # noqa: SIM102
        if conversion(event.given_in, kind, name) is None:
            raise ValueError(
                f"the {kind} {name} cannot be given in {event.given_in!r}. Units are such as MWh, t, Nm3, %, ppm, F "
                "and, for a rate, MW or Nm3/min; for others there is `scale`"
            )
