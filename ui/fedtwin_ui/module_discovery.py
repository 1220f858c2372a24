"""Finds the pages and the API's routers by searching a package, so that adding one changes no other file."""

from importlib import import_module
from pkgutil import iter_modules
from typing import Any


def collect_by_module(package: str, name: str) -> dict[str, Any]:
    """Import every module of `package`, and return the object called `name` of each that has one, by the module."""
    modules = {
        each.name: import_module(f"{package}.{each.name}") for each in iter_modules(import_module(package).__path__)
    }
    return {module_name: getattr(module, name) for module_name, module in modules.items() if hasattr(module, name)}


def collect_from_modules(package: str, name: str) -> list[Any]:
    """Return the same objects as `collect_by_module`, as a list."""
    return list(collect_by_module(package, name).values())
