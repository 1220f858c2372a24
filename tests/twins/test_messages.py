"""Operators' texts keep their keys and numbers, and a plug-in's results become one advice and one trajectory."""

import ast
import copy
import pickle
from dataclasses import dataclass
from pathlib import Path
from string import Formatter

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from pydantic import TypeAdapter

import fedtwin
from fedtwin_twins.messages import WITH_KEYS, Message
from fedtwin_twins.twin_results import TwinResult

ROOT = Path(__file__).parents[2]
NUMBERS = st.floats(allow_nan=False, allow_infinity=False) | st.integers(-(10**9), 10**9).map(np.int64)
MESSAGES = st.recursive(
    st.text().map(Message.verbatim) | NUMBERS.map(lambda kg: Message("{kg:,.1f} kg", kg=kg)),
    lambda inner: st.lists(inner, max_size=3).map(lambda parts: Message.joined(", ", parts)),
    max_leaves=6,
)


@given(MESSAGES)
def test_a_message_is_stored_and_copied_with_its_keys(message):
    adapter = TypeAdapter(Message)
    stored = adapter.validate_json(adapter.dump_json(message, context=WITH_KEYS))
    for same in (stored, copy.deepcopy(message), pickle.loads(pickle.dumps(message))):
        assert (same, same.key, same.values) == (message, message.key, message.values)
    assert stored.translated(lambda key: key) == message == adapter.dump_python(message, mode="json")


def test_each_part_is_translated_but_no_name():
    german = {"Add {doses}": "{doses} zugeben", "Lime": "Kalk", "{name} {kg:g} kg": "{kg:g} kg {name}"}
    doses = [Message("{name} {kg:g} kg", name=name, kg=40) for name in ("Lime", "{SiMn}")]
    headline = Message("Add {doses}", doses=Message.joined(", ", doses))
    assert headline.translated(lambda key: german.get(key, key)) == "40 kg Lime, 40 kg {SiMn} zugeben"


@pytest.mark.slow
def test_every_key_is_a_literal_that_can_be_extracted_and_has_its_values():
    files = [path for folder in ("twins", "fedtwin", "ui") for path in (ROOT / folder).rglob("*.py")]
    calls = [
        (f"{path.name}:{node.lineno}", node)
        for path in files
        if path.name != "messages.py"
        for node in ast.walk(ast.parse(path.read_text()))
        if isinstance(node, ast.Call) and getattr(node.func, "id", "") in ("Message", "_")
    ]
    assert len(calls) > 100
    for place, call in calls:
        assert isinstance(call.args[0], ast.Constant), place
        placeholders = {name for _, name, _, _ in Formatter().parse(call.args[0].value) if name}
        assert call.func.id == "_" or placeholders == {each.arg for each in call.keywords}, place


@dataclass(frozen=True)
class OwnAdvice:
    headline: str
    detail: str = ""
    tone: str = ""
    superheat_k: int = 20
    empty_ms: int = 600_000


def results(*answers, state=None):
    twins = {str(number): TwinResult(None, None, answer, state) for number, answer in enumerate(answers)}
    return fedtwin.UnitResults(twins, None, 0, True, "UTC")


def test_a_dataclass_and_a_course_become_advice_tiles_and_a_lane():
    process, course = fedtwin.Process("caster", "Caster"), fedtwin.Course("°C", readings_ms=[0], readings=[1550.0])
    found = results(OwnAdvice("Cast {faster}", "It cools.", "act"), state=course)
    advice, panel = process.merge_advice(found), process.trajectory(found).panels["advice"]
    assert (advice.headline, advice.reasons, advice.urgency) == ("Cast {faster}", ("It cools.",), "act")
    assert [(tile.title, tile.value) for tile in panel.tiles] == [("Superheat", "20 K"), ("Empty", "00:10")]
    assert [reading.value for reading in panel.lanes[0].readings] == [1550]


def test_of_several_twins_the_most_urgent_leads_and_no_warning_is_lost():
    calm = fedtwin.Advice("keep", "info", Message("Keep the rate"), warnings=(Message("The nozzle wears."),))
    advice = fedtwin.Process("caster", "Caster").merge_advice(results(calm, OwnAdvice("Too cold", tone="warn")))
    assert (advice.headline, advice.reasons, advice.warnings) == ("Too cold", ("Also: Keep the rate.",), calm.warnings)


def test_an_advice_needs_an_urgency_that_has_a_colour():
    with pytest.raises(ValueError, match="one of idle, info, later, act, warn"):
        fedtwin.Advice("cast", "high", Message("Cast"))
