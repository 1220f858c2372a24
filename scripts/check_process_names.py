"""Check that the core names no process and no twin: python -m scripts.check_process_names

The core must know a built-in process only through its `Process`, as it knows a plug-in. So outside the paths that
belong to processes, no code may hold the name of one as a text, or import its package. Docstrings may give examples.
"""

import ast
import sys
import tomllib
from collections.abc import Iterator
from pathlib import Path
from typing import Final

ROOT: Final = Path(__file__).parents[1]
_PROJECT: Final = tomllib.loads((ROOT / "pyproject.toml").read_text("utf-8"))
_ENTRY_POINTS: Final[dict[str, str]] = {
    name: target for group in _PROJECT["project"]["entry-points"].values() for name, target in group.items()
}
# A process's package is the one below `fedtwin_twins` in which its entry point lies.
_PACKAGES: Final = {".".join(target.split(".")[:2]) for target in _ENTRY_POINTS.values()}
_PACKAGES.add("fedtwin_ui.pages.process_views")


def faults_in(source: str) -> Iterator[tuple[int, str]]:
    """Yield the line and the description of each place in a module's source that names a process or a twin."""
    for node in ast.walk(ast.parse(source)):
        if isinstance(node, ast.Constant) and node.value in _ENTRY_POINTS:
            yield node.lineno, f"names {node.value!r}"
        elif isinstance(node, ast.Import | ast.ImportFrom):
            prefix = f"{node.module}." if isinstance(node, ast.ImportFrom) else ""
            for package in sorted(_PACKAGES):
                if any(f"{prefix}{alias.name}.".startswith(f"{package}.") for alias in node.names):
                    yield node.lineno, f"imports {package}"


def faults_of_the_core() -> list[str]:
    """Return a line for each fault in the modules that belong to no process."""
    exempt = [ROOT / path for path in _PROJECT["tool"]["fedtwin"]["paths-of-processes"]]
    packages = _PROJECT["tool"]["hatch"]["build"]["targets"]["wheel"]["packages"]
    return [
        f"{path.relative_to(ROOT)}:{line}: {fault}. Let the `Process` declare what this code needs."
        for package in packages
        for path in sorted((ROOT / package).rglob("*.py"))
        if not any(map(path.is_relative_to, exempt))
        for line, fault in sorted(faults_in(path.read_text("utf-8")))
    ]


if __name__ == "__main__":
    sys.exit("\n".join(faults_of_the_core()) or None)
