"""What `pip install` brings is enough."""

import ast
import re
import sys
import tomllib
from importlib.metadata import packages_distributions, requires
from pathlib import Path

import pytest

from tests.manual import ROOT


def plain(requirement):
    return re.match(r"[\w.-]+", requirement)[0].lower().replace("_", "-")


def brought_by(requirements, found):
    """With what these require in turn, whatever the platform and without extras."""
    for name in {plain(each) for each in requirements if ";" not in each} - found:
        found.add(name)
        brought_by(requires(name) or (), found)
    return found


@pytest.mark.slow
def test_every_library_that_is_imported_is_installed_with_the_package():
    settings = tomllib.loads((ROOT / "pyproject.toml").read_text())
    packages = settings["tool"]["hatch"]["build"]["targets"]["wheel"]["packages"]
    declared = brought_by(settings["project"]["dependencies"], set())

    imported = {}
    for path in (path for package in packages for path in (ROOT / package).rglob("*.py")):
        for node in ast.walk(ast.parse(path.read_text("utf-8"))):
            if isinstance(node, ast.Import | ast.ImportFrom):
                names = [each.name for each in node.names] if isinstance(node, ast.Import) else [node.module]
                imported |= {name.partition(".")[0]: str(path.relative_to(ROOT)) for name in names}
    homes = packages_distributions()
    own = {Path(package).name for package in packages}
    undeclared = {
        name: path
        for name, path in imported.items()
        if name not in {*own, *sys.stdlib_module_names} and not declared & set(map(plain, homes.get(name, [])))
    }
    assert not undeclared, "pyproject.toml's dependencies lack these"
