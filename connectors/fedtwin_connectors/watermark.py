"""The rows of a query that were added or changed of late."""

from collections.abc import Sequence
from datetime import UTC, datetime, timedelta
from decimal import Decimal
from typing import Any, TypeAlias
from zoneinfo import ZoneInfo

from sqlalchemy import ColumnElement, Connection, Select, column, false, func, literal, literal_column, select, text
from sqlalchemy.sql.elements import quoted_name
from sqlalchemy.types import NullType

from fedtwin_connectors.names import fold
from fedtwin_connectors.sources import Source
from fedtwin_twins.errors import InputError

Mark: TypeAlias = tuple[str, str]  # a watermark's type and its text, so that it can be stored

_TYPES: dict[str, Any] = {"int": int, "float": float, "Decimal": Decimal, "datetime": datetime.fromisoformat}
_TYPES |= {"str": str, "bytes": bytes.fromhex}


class Watermarked:
    """The source's query as a table, on one connection."""

    def __init__(self, name: str, source: Source, connection: Connection) -> None:
        self._name, self._source, self._connection = name, source, connection
        self._query = text((source.query or "").strip().rstrip(";").replace(":", r"\:") + "\n").columns()
        with connection.execute(self._select(literal_column("*")).where(false())) as result:
            self._names: Sequence[str] = list(result.keys())
        self._watermark = self._column(source.watermark) if source.watermark else None

    def safe_mark(self, now_ms: int, timezone: str) -> Mark | None:
        """The highest watermark. A time is put back by the overlap: clocks go back, and rows are booked late."""
        if self._watermark is None:
            return None
        if (highest := self._connection.execute(self._select(func.max(self._watermark))).scalar()) is None:
            return None
        kind = type(highest).__name__
        try:
            moment = datetime.fromisoformat(highest) if kind == "str" else highest
        except ValueError:
            kind = ""
        if kind not in _TYPES:
            raise InputError(
                f"{self._name}: `watermark` must be a number, a timestamp, or a text such as 2026-03-01 10:00:00, "
                f"and has {highest!r}"
            )
        if not isinstance(moment, datetime):
            return kind, highest.hex() if kind == "bytes" else str(highest)
        # One mistyped year must not hide all later rows. A time without a zone may be the plant's or UTC.
        nows = [datetime.fromtimestamp(now_ms / 1000, zone) for zone in (UTC, ZoneInfo(timezone))]
        nows = [now.astimezone(moment.tzinfo) if moment.tzinfo else now.replace(tzinfo=None) for now in nows]
        moment = min(moment, *nows) - timedelta(minutes=self._source.overlap_min)
        return kind, moment.isoformat((highest[10:11] or " ") if kind == "str" else " ")

    def since(self, mark: Mark | None) -> Select[Any]:
        """With the other rows of their records, since a part of a record would replace the whole."""
        rows = self._select(literal_column("*")).order_by(self._watermark)
        if mark is None or self._watermark is None:
            return rows
        value = _TYPES[mark[0]](mark[1])
        recent = self._watermark >= literal(value, NullType())
        keys = {event.id for event in self._source.each_event() if event.id}
        if self._source.native and "id" in map(fold, self._names):
            keys.add("id")
        if not keys:
            return rows.where(recent)
        # As a union, each part can use an index.
        parts = [self._select(literal_column("*")).where(recent)]
        for key in map(self._column, sorted(keys)):
            theirs = key.in_(self._select(key).where(recent).correlate(None))
            parts.append(self._select(literal_column("*")).where(theirs, ~recent | self._watermark.is_(None)))
        both = parts[0].union_all(*parts[1:]).subquery("recent")
        return select(literal_column("*")).select_from(both).order_by(self._watermark)

    def _select(self, what: ColumnElement[Any]) -> Select[Any]:
        return select(what).select_from(self._query.subquery("source"))

    def _column(self, name: str) -> ColumnElement[Any]:
        for own in self._names:
            if fold(own) == fold(name):
                return column(quoted_name(own, None))
        raise InputError(f"{self._name} has no column {name!r}. Its columns are {', '.join(self._names)[:400]}")
