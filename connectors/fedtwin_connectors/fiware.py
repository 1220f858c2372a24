"""Convert FIWARE entities to rows of the event table.

FIWARE is an open standard for exchanging industrial data, in which a JSON object with a type and an id is an *entity*.
Its Smart Data Models for industrial processes (github.com/smart-data-models/dataModel.IndustrialProcess) are read in
both versions, NGSI-v2 and NGSI-LD, and in both forms: key-values, and normalized, which wraps each value in an object.
"""

from collections.abc import Callable, Iterator
from decimal import Decimal
from typing import Any, Final

_MARKERS: Final = {"heat_start": "start", "heat_end": "end"}
_Event = dict[str, str | None]


def is_entity(item: dict[str, Any]) -> bool:
    """Return whether a JSON object looks like a FIWARE entity, rather than a row of the event table."""
    return "type" in item and "id" in item and "kind" not in item


def entity_rows(entity: dict[str, Any]) -> list[_Event]:
    """Return the entity's events as rows of text, or raise a ValueError that says why it has none."""
    observed = [each["observedAt"] for each in entity.values() if isinstance(each, dict) and "observedAt" in each]
    model = _text(entity["type"]) or ""
    if model not in _MODELS:
        raise ValueError(f"not a FIWARE {' or '.join(_MODELS)}")
    attribute, events_of = _MODELS[model]
    entity = {key: _unwrap(value) for key, value in entity.items()}
    time = _text(entity.get("dateObserved") or next(iter(observed), None))
    common = {"unit": _text(entity.get("processName")), "heat": _text(entity.get("heatNumber"))}
    # A broker keeps one entity for a unit and updates it. So only what is sent again for the same time is a correction.
    common |= {"time": time, "id": f"{_text(entity['id'])}@{time}"} if time else {"time": None, "$untimed": "true"}
    try:
        rows = [common | event for event in events_of(entity[attribute])]
    except (KeyError, TypeError, AttributeError, ArithmeticError):
        rows = []
    if not rows:
        raise ValueError(f"`{attribute}` is missing, empty or not as its FIWARE model says")
    return rows


def _unwrap(node: Any) -> Any:
    """Return the node without the wrappers of the normalized form, which stand around nested members too."""
    if isinstance(node, list):
        return [_unwrap(item) for item in node]
    if not isinstance(node, dict):
        return node
    for key in ("value", "@value"):
        if key in node:
            return _unwrap(node[key])
    return {key: _unwrap(value) for key, value in node.items()}


def _text(cell: Any) -> str | None:
    """Return an attribute that must be a text or missing. Numbers were kept as text when the JSON was parsed."""
    if cell is None or isinstance(cell, str):
        return cell
    raise ValueError("a FIWARE attribute that should be a text or a number is not")


def _items(node: Any) -> list[Any]:
    """Return the node as a list. JSON-LD writes a list of one item as that item alone."""
    return node if isinstance(node, list) else [node] if node else []


def _analysis(owner: dict[str, Any]) -> Iterator[tuple[str, str]]:
    """Yield each substance in the owner's `chemicalConcentration` with its mass %. FIWARE gives fractions."""
    for part in _items(owner.get("chemicalConcentration")):
        if not 0 <= (fraction := Decimal(part["percentage"])) <= 1:
            raise ValueError("a FIWARE `percentage` is a fraction from 0 to 1")
        yield part["substance"].strip(), f"{(100 * fraction).normalize():g}"


def _additions(materials: Any) -> Iterator[_Event]:
    """Yield an addition for each material, with its lots summed, and its assay as their mean weighted by mass."""
    lots: dict[str, list[tuple[Decimal, dict[str, str]]]] = {}
    for each in _items(materials):
        name = (each.get("code") or each["category"]).strip()
        lots.setdefault(name, []).append((Decimal(each["mass"]), dict(_analysis(each))))
    for name, lots_of_material in lots.items():
        yield {"kind": "addition", "name": name, "value": str(sum(kg for kg, _ in lots_of_material))}
        for element in dict.fromkeys(element for _, analysis in lots_of_material for element in analysis):
            known = [
                (abs(kg) or 1, Decimal(analysis[element])) for kg, analysis in lots_of_material if element in analysis
            ]
            mean = Decimal(sum(kg * pct for kg, pct in known)) / sum(kg for kg, _ in known)
            # Without a heat, an assay holds for the later heats too.
            yield {"kind": "setting", "heat": None, "name": f"{name}.{element}", "value": f"{float(mean):.12g}"}


def _measurements(analysis: Any) -> Iterator[_Event]:
    """Return a measurement for each substance of a chemical analysis."""
    return ({"kind": "measurement", "name": name, "value": pct} for name, pct in _analysis(analysis))


def _marker(name: Any) -> Iterator[_Event]:
    """Yield the marker for a process event."""
    yield {"kind": "marker", "name": _MARKERS.get(name.strip().lower(), name)}


_MODELS: Final[dict[str, tuple[str, Callable[[Any], Iterator[_Event]]]]] = {
    "MaterialAddition": ("addedMaterials", _additions),
    "ProcessChemicalAnalysis": ("chemicalAnalysis", _measurements),
    "ProcessEvent": ("processEvent", _marker),
}
