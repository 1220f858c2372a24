"""Pages and routers are found by name, so that adding one changes no other file."""

from importlib import import_module
from pkgutil import iter_modules
from typing import Any


def defined_in(package: str, name: str) -> list[Any]:
    """What each of the package's modules holds under this name, if anything."""
    modules = (import_module(f"{package}.{each.name}") for each in iter_modules(import_module(package).__path__))
    return [getattr(module, name) for module in modules if hasattr(module, name)]
