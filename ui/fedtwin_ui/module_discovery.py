"""Finds the pages and the API's routers by searching a package, so that adding one changes no other file."""

from importlib import import_module
from pkgutil import iter_modules
from typing import Any


def collect_from_modules(package: str, name: str) -> list[Any]:
    """Import every module of `package`, and return the object called `name` from each that has one."""
    modules = (import_module(f"{package}.{each.name}") for each in iter_modules(import_module(package).__path__))
    return [getattr(module, name) for module in modules if hasattr(module, name)]
