"""The API route that receives events, for senders that have no Kafka or MQTT broker."""

import asyncio
from dataclasses import dataclass
from functools import partial
from typing import Any, Final

import pandas as pd
from fastapi import APIRouter, HTTPException, Request
from sqlalchemy import Connection

from fedtwin.access.current_actor import current_actor
from fedtwin.access.unit_scope import require_access_to_events
from fedtwin.live.live_plant import LivePlant
from fedtwin.shop.sent_changes import log_posted_changes
from fedtwin.store.event_origins import API
from fedtwin_connectors.message_reader import MAX_MESSAGE_BYTES, MessageReader
from fedtwin_connectors.source_settings import NEEDED_COLUMNS, OPTIONAL_COLUMNS
from fedtwin_twins.errors import InputError
from fedtwin_twins.events import KINDS, MINUTE_MS
from fedtwin_ui.access.permissions import operates
from fedtwin_ui.api.lookup import PlantName, unchecked_plant
from fedtwin_ui.pages.page_shell import Plants

_TIME: Final = {"type": "string", "examples": ["2026-03-01T10:02:00Z"]}
_FIELD_SCHEMAS: Final[dict[str, dict[str, Any]]] = {
    "time": _TIME | {"description": "When it happened or began. Without a zone, it is in the plant's."},
    "end": _TIME | {"description": "The end of a period."},
    "received": _TIME | {"description": "When it became known. By default that is `end`, or else `time`."},
    "unit": {"type": "string", "description": "The unit's name in plant.toml."},
    "heat": {"type": ["string", "number"], "description": "The heat's number. If empty, it is the running heat."},
    "kind": {"type": "string", "enum": list(KINDS)},
    "name": {"type": "string", "description": "What was measured, added, set or marked, such as `temperature_c`."},
    "value": {"type": ["number", "string", "null"], "description": "A setting may be a text. A marker has none."},
    "where": {"type": "string", "description": "Where it was measured. By default that is `bath`."},
    "id": {"type": "string", "description": "The sender's key of the record. A row with only this withdraws it."},
    "untimed": {"type": "boolean", "description": "Whether the times were made up for a table of totals."},
}
_ROW_SCHEMA: Final = {
    "title": "Event",
    "type": "object",
    "properties": {name: _FIELD_SCHEMAS[name] for name in NEEDED_COLUMNS + OPTIONAL_COLUMNS},
}
_EXAMPLE_ROW: Final = {"time": "2026-03-01T10:02:00Z", "unit": "LF1", "heat": "A1042", "kind": "measurement"}
_OPENAPI_BODY: Final[dict[str, Any]] = {
    "schema": {"oneOf": [_ROW_SCHEMA, {"type": "array", "items": _ROW_SCHEMA}]},
    "example": [_EXAMPLE_ROW | {"name": "temperature_c", "value": 1571}],
}


@dataclass(frozen=True)
class Stored:
    """How many of the events were new, and how many had been stored before."""

    new: int
    repeats: int


def router(plants: Plants) -> APIRouter:
    """Return the route `POST /api/events`."""
    routes = APIRouter(prefix="/api", tags=["events"])

    @routes.post(
        "/events", openapi_extra={"requestBody": {"required": True, "content": {"application/json": _OPENAPI_BODY}}}
    )
    @operates
    async def post_events(request: Request, plant: PlantName = None) -> Stored:
        """Store events. The body is one row of the event table or one FIWARE entity, or a list of them.

        Either all of them are stored or none is. Sending the same events again does no harm.
        """
        live, body = unchecked_plant(plants, plant), bytearray()
        async for chunk in request.stream():
            body += chunk
            if len(body) > MAX_MESSAGE_BYTES:
                raise HTTPException(413, f"nothing was stored: send at most {MAX_MESSAGE_BYTES:,} bytes at once")
        return await asyncio.to_thread(_store, live, bytes(body))

    return routes


def _store(live: LivePlant, body: bytes) -> Stored:
    """Parse a request's body and store its events. Any fault raises `InputError`, and then nothing is stored."""
    config, now_ms = live.plant.config, live.clock()
    reading = MessageReader({}, config.vocabulary).read([("", body, now_ms)], now_ms)
    faults = [*reading.faults.values()] if body.strip() else ["the body is empty"]
    if unknown_units := set(reading.rows["unit"]) - {"", *config.units}:
        faults.append(f"plant.toml has no unit {min(unknown_units)!r:.80}")
    # Of two records with one id, the one received last counts. So a record dated in the future would outrank
    # one that another unit has yet to send under that id.
    from_future = (
        reading.rows["stated"] & (reading.rows["id"] != "") & (reading.rows["received_ms"] > now_ms + MINUTE_MS)
    )
    if from_future.any() and not current_actor().has_access():
        faults.append("with a role for some units only, a record's `received` cannot lie in the future")
    if faults:
        raise InputError(f"nothing was stored: {'; '.join(faults)}")
    store, rows = live.plant.store, reading.rows.assign(source=API)
    return Stored(*store.append_all([rows], before_commit=partial(_check_and_audit, live, store.position(), rows))[0])


def _check_and_audit(live: LivePlant, position: int, rows: pd.DataFrame, connection: Connection) -> None:
    """Check that the caller may write these rows, and write the changes among them to the audit log."""
    require_access_to_events(connection, rows)
    log_posted_changes(connection, live, rows, position)
