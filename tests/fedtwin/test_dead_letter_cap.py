"""Dead letters stay within their cap, and each one that is dropped is accounted for."""

import pytest
from sqlalchemy import select
from typer.testing import CliRunner

import fedtwin
from fedtwin.importing import broker_ingester
from fedtwin.live.live_plant import LivePlant
from fedtwin.server.health_endpoints import metrics_response
from fedtwin.store import dead_letter_cap
from fedtwin.store.schema import letters
from fedtwin_connectors.message_brokers import MessageBatch
from fedtwin_ui.cli import app
from tests.live import empty_plant

NOON = 1_772_359_200_000


def flood(plant, monkeypatch):
    """Send one message with a rare fault and then 200 with another, where there is room for about 40."""
    monkeypatch.setattr(dead_letter_cap, "CAP_BYTES", 20_000)
    monkeypatch.setattr(broker_ingester, "_CHECK_CAP_EVERY_BYTES", 1)
    ingester = broker_ingester.Ingester(LivePlant(plant), broker_ingester.KAFKA)
    ingester.store(MessageBatch([("events", b'{"unit": "LF1"}', NOON - 1)], str))
    for first in range(0, 200, 25):
        ingester.store(MessageBatch([("events", b"garbled", NOON + n) for n in range(first, first + 25)], str))
    return ingester.live


@pytest.mark.slow
def test_a_flood_drops_its_own_oldest_and_says_so(tmp_path, database_toml, monkeypatch, caplog):
    with empty_plant(tmp_path, toml=database_toml) as plant:
        metrics = metrics_response([flood(plant, monkeypatch)]).body.decode()
        with plant.store.engine.connect() as connection:
            rare_ms, *kept_ms = connection.scalars(select(letters.c.sent_ms).order_by(letters.c.number))
    report = fedtwin.dead_letters(tmp_path)
    (dropped,) = report.dropped
    assert 30 < report.waiting < 40 and report.waiting + dropped.messages == 201
    assert (rare_ms, dropped.first_ms) == (NOON - 1, NOON)
    assert kept_ms == list(range(dropped.last_ms + 1, NOON + 200))
    assert f'fedtwin_dropped_dead_letters{{plant="good"}} {dropped.messages}' in metrics
    assert len(fedtwin.audit(tmp_path, "lack of room")) == caplog.text.count("lack of room") > 0
    assert f"{dropped.messages} dropped" in CliRunner().invoke(app, ["dead-letters", "-p", str(tmp_path)]).output
