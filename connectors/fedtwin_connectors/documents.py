"""JSON documents to flat rows of text."""

import json
from collections.abc import Callable
from typing import Any, Final, TypeAlias

from fedtwin_connectors.fiware import entity_rows, is_entity
from fedtwin_connectors.names import fold

MOST_LEVELS: Final = 16
_MOST_CELLS: Final = (
    1_000_000  # A list's rows each repeat the keys around it, so a small document can be a large table.
)
_TOO_DEEP: Final = f"nested more than {MOST_LEVELS} levels deep"
_PLAIN: Final = frozenset({str, type(None)})

Row: TypeAlias = dict[str, str | None]


class Unreadable(ValueError):
    """Its text is the reason for the report."""


def decoder(decimal: str) -> Callable[[str], Any]:
    """Numbers stay text, so that heat 24000000012 and grade 1.4310 keep their digits."""
    number = str if decimal == "." else lambda text: text.replace(".", decimal)
    return json.JSONDecoder(parse_float=number, parse_int=str, parse_constant=str).decode


def document_rows(document: str | bytes, decode: Callable[[str], Any], listed: str | None, fiware: bool) -> list[Row]:
    """The rows of an object or a list of objects. A nested key becomes a path, such as `probe.values.0`.

    Each item of the list at the path `listed` is a row of its own, with the keys around the list.
    """
    try:
        text = document.decode().removeprefix("\ufeff") if isinstance(document, bytes) else document
        parsed = decode(text)
        if "\\u" in text:  # Arrow would refuse half a surrogate pair along with all other rows.
            json.dumps(parsed, ensure_ascii=False).encode()
    except RecursionError:
        raise Unreadable(_TOO_DEEP) from None
    except ValueError:
        raise Unreadable("not a JSON row") from None
    if fiware and isinstance(parsed, dict) and "subscriptionId" in parsed:  # a context broker's notification
        parsed = parsed.get("data")
    rows: list[Row] = []
    for item in parsed if isinstance(parsed, list) else [parsed]:
        if not isinstance(item, dict):
            raise Unreadable("not a JSON row")
        if fiware and is_entity(item):
            _flat(item, "", None, {}, [])  # for the limit on nesting
            try:
                rows += entity_rows(item)
            except ValueError as error:
                raise Unreadable(str(error)) from None
        elif _PLAIN.issuperset(map(type, item.values())):
            rows.append(item)
        else:
            items: list[Row] = []
            around = _flat(item, "", listed and fold(listed), {}, items)
            if len(items) * len(around) > _MOST_CELLS:
                raise Unreadable(f"more than {_MOST_CELLS:,} cells")
            rows += [around | each for each in items] or [around]
    return rows


def _flat(node: Any, path: str, listed: str | None, row: Row, items: list[Row], level: int = 1) -> Row:
    if not isinstance(node, dict | list):
        row[path] = str(node) if isinstance(node, bool) else node
    elif level > MOST_LEVELS:
        raise Unreadable(_TOO_DEEP)
    elif listed and fold(path) == listed:
        items += [_flat(each, path, None, {}, [], level + 1) for each in (node if isinstance(node, list) else [node])]
    else:
        for key, child in node.items() if isinstance(node, dict) else enumerate(node):
            _flat(child, f"{path}.{key}" if path else str(key), listed, row, items, level + 1)
    return row
