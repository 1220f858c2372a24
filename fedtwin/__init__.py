"""Federated digital twins for metal plants.

Each command of the command line is a function of the same name here, except that `import` is `import_`. The other
names are what the author of a twin needs. `__init__.pyi` lists them all. Each is imported when it is first used, so
that `import fedtwin` itself is fast.
"""

import ast
from importlib import import_module
from pathlib import Path
from typing import Any

# For each public name, the module that defines it, as the import lines of `__init__.pyi` say.
_MODULE_OF_NAME = {
    alias.name: str(line.module)
    for line in ast.parse(Path(__file__).with_suffix(".pyi").read_text("utf-8")).body
    if isinstance(line, ast.ImportFrom)
    for alias in line.names
}


def __getattr__(name: str) -> Any:
    """Import a public name from the module that defines it."""
    if name not in _MODULE_OF_NAME:
        raise AttributeError(f"module 'fedtwin' has no attribute {name!r}")
    return getattr(import_module(_MODULE_OF_NAME[name]), name)


def __dir__() -> list[str]:
    return sorted(_MODULE_OF_NAME)
