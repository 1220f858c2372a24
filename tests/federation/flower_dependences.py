"""A fingerprint of each private part of Flower that flower_internals.py uses.

After you have read Flower's changes to a part, renew the stored ones: python -m tests.federation.flower_dependences
"""

import ast
import hashlib
import inspect
import json
from importlib import import_module
from pathlib import Path

from google.protobuf.descriptor_pb2 import DescriptorProto

from fedtwin_federation import flower_internals

STORED = Path(__file__).with_suffix(".json")
PUBLIC_MODULES = ("flwr.app", "flwr.clientapp", "flwr.serverapp")


def private_parts():
    """Return each private part by its full name. Of a module of protobuf messages, those that are used count."""
    nodes, parts = list(ast.walk(ast.parse(inspect.getsource(flower_internals)))), {}
    for node in nodes:
        if isinstance(node, ast.ImportFrom) and node.module.startswith("flwr") and node.module not in PUBLIC_MODULES:
            for name in (alias.name for alias in node.names):
                part = getattr(import_module(node.module), name)
                if inspect.ismodule(part):
                    used = {it.attr for it in nodes if isinstance(it, ast.Attribute) and ast.unparse(it.value) == name}
                    parts |= {f"{node.module}.{name}.{each}": getattr(part, each) for each in used}
                else:
                    parts[f"{node.module}.{name}"] = part
    return parts


def definition(part):
    """Return the fields of a protobuf message and of its response, the source of other code, or a constant's value."""
    if hasattr(part, "DESCRIPTOR"):
        messages, fields = part.DESCRIPTOR.file.message_types_by_name, []
        for name in sorted({part.__name__, part.__name__.replace("Request", "Response")} & set(messages)):
            messages[name].CopyToProto(message := DescriptorProto())
            fields += [(name, each.name, each.number, each.type, each.label, each.type_name) for each in message.field]
        return repr(fields)
    if inspect.isclass(part):
        return "".join(inspect.getsource(each) for each in part.__mro__ if each.__module__.startswith("flwr"))
    return inspect.getsource(part) if inspect.isfunction(part) else repr(part)


def fingerprints():
    parts = sorted(private_parts().items())
    return {name: hashlib.sha256(definition(part).encode()).hexdigest()[:12] for name, part in parts}


if __name__ == "__main__":
    STORED.write_text(json.dumps(fingerprints(), indent=2) + "\n")
