"""Each unit's prediction and advice, back to a Kafka topic, about once a second."""

import logging
from threading import Event
from typing import Any, Final

from confluent_kafka import KafkaException, Producer
from pydantic_core import to_json
from sqlalchemy import select

from fedtwin.clock import utc_text, wall_ms
from fedtwin.live import metrics
from fedtwin.live.live_plant import LivePlant, UnitState, look
from fedtwin.store.schema import states

ROLE: Final = "publisher"
_PAUSE_S: Final = 1.0
# Advice that was held up must not arrive as if it were new.
_PRODUCER: Final = {"message.timeout.ms": 5000, "max.in.flight": 1, "partitioner": "murmur2_random"}
_log: Final = logging.getLogger(__name__)


def publish_to(live: LivePlant, client: dict[str, Any], topic: str, stop: Event) -> None:
    """A failure here is logged and counted. It is no reason to distrust the screen, so it raises no banner."""
    name, failing = live.plant.config.name, False

    def on_delivery(error: Any, _: object) -> None:
        nonlocal failing
        metrics.PUBLISHED.labels(name, "failed" if error else "delivered").inc()
        if error and not failing:
            _log.warning("Advice does not reach the topic %s: %s", topic, error.str(), extra={"plant": name})
        failing = bool(error)

    producer = Producer(client | _PRODUCER)
    while not stop.wait(_PAUSE_S):
        with live.plant.store.engine.connect() as connection:
            watched = connection.execute(select(states.c.unit, states.c.twin)).all()
        live.report(ROLE, None)
        for unit, twin in watched:
            state, problems = look(live, unit, twin)
            if state is not None:
                body = to_json(_message(live, unit, twin, state, problems), inf_nan_mode="null")
                try:
                    producer.produce(topic, body, f"{name}/{unit}/{twin}", on_delivery=on_delivery)
                except KafkaException as error:  # The client refuses at once a topic that it knows to be missing.
                    on_delivery(error.args[0], None)
        producer.poll(0)


def _message(live: LivePlant, unit: str, twin: str, state: UnitState, problems: list[str]) -> dict[str, Any]:
    valid = state.status == "running" and not problems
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
        "prediction": _newest((state.course or {}).get("past")) if valid else None,
        "advice": state.advice if valid else None,
    }


def _newest(curves: Any) -> Any:
    if isinstance(curves, dict):
        return {name: _newest(curve) for name, curve in curves.items()}
    return (curves[-1] if curves else None) if isinstance(curves, list) else curves
