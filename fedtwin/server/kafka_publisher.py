"""The job that sends each unit's prediction and advice to a Kafka topic, about once a second."""

import logging
from threading import Event
from typing import Any, Final

from confluent_kafka import KafkaException, Producer
from pydantic_core import to_json
from sqlalchemy import select

from fedtwin.clock import utc_text, wall_ms
from fedtwin.live import prometheus_metrics
from fedtwin.live.live_plant import LivePlant
from fedtwin.live.screen_state import ScreenState, read_screen_state
from fedtwin.store.schema import states

ROLE: Final = "publisher"
_PAUSE_S: Final = 1.0
# A message that is held up is dropped after 5 s and never overtaken, so that old advice cannot pass for new.
_PRODUCER_SETTINGS: Final = {"message.timeout.ms": 5000, "max.in.flight": 1, "partitioner": "murmur2_random"}
_log: Final = logging.getLogger(__name__)


def publish_advice(live: LivePlant, client_settings: dict[str, Any], topic: str, stop: Event) -> None:
    """Send a message for each unit and twin every second, until `stop` is set.

    A failed delivery is logged and counted. It is no reason to distrust the screen, so it raises no banner.
    """
    plant_name, failing = live.plant.config.name, False

    def on_delivery(error: Any, _: object) -> None:
        nonlocal failing
        prometheus_metrics.PUBLISHED_MESSAGES.labels(plant_name, "failed" if error else "delivered").inc()
        if error and not failing:
            _log.warning("Advice does not reach the topic %s: %s", topic, error.str(), extra={"plant": plant_name})
        failing = bool(error)

    producer = Producer(client_settings | _PRODUCER_SETTINGS)
    while not stop.wait(_PAUSE_S):
        with live.plant.store.engine.connect() as connection:
            units = connection.scalars(select(states.c.unit).distinct()).all()
        live.report(ROLE, None)
        for unit in units:
            screen = read_screen_state(live, unit)
            for twin in screen.twins:
                body = to_json(advice_message(live, unit, twin, screen), inf_nan_mode="null")
                try:
                    producer.produce(topic, body, f"{plant_name}/{unit}/{twin}", on_delivery=on_delivery)
                except KafkaException as error:  # The client refuses at once a topic that it knows to be missing.
                    on_delivery(error.args[0], None)
        producer.poll(0)


def advice_message(live: LivePlant, unit: str, twin: str, screen: ScreenState) -> dict[str, Any]:
    """Return a message's contents. It has a prediction and advice only while that advice may be acted on."""
    state = screen.twins[twin]
    problems = list(screen.problems) or state.problems
    may_act = screen.advice.may_act and not problems
    return {
        "time": utc_text(wall_ms()),
        "plant": live.plant.config.name,
        "unit": unit,
        "twin": twin,
        "heat": state.heat or None,
        "status": state.status,
        "model": state.model,
        "simulated": live.plant.config.simulated,
        "problems": problems,
        "may_act": may_act,
        "unit_advice": screen.advice if may_act else None,
        "prediction": _last_values((state.course or {}).get("past")) if may_act else None,
        "advice": state.advice if may_act else None,
    }


def _last_values(curves: Any) -> Any:
    """Return nested dictionaries of curves with each curve replaced by its last value."""
    if isinstance(curves, dict):
        return {name: _last_values(curve) for name, curve in curves.items()}
    return (curves[-1] if curves else None) if isinstance(curves, list) else curves
