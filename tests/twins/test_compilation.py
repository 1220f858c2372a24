"""Compiled code follows every edit of what it uses, and is loaded from the cache otherwise."""

import os
import subprocess
import sys

import pytest

PHYSICS = """
from typing import NamedTuple
import numpy as np
from numba.extending import register_jitable
from fedtwin_twins.numba_compilation import compiled

IMPORTED = 1.0
ATTRIBUTE = 20.0
TABLE = np.array([300.0])
INNER = 4000.0

class Parameters(NamedTuple):
    first: float
    second: float

def parameters():
    return Parameters(first=0.5, second=0.25)

@register_jitable
def inlined():
    return INNER

@compiled
def called():
    return 50000.0
"""
KERNEL = """
import physics
from physics import IMPORTED, called
from fedtwin_twins.numba_compilation import compiled

@compiled(fastmath=True)
def total(parameters):
    return IMPORTED + physics.ATTRIBUTE + physics.TABLE[0] + physics.inlined() + called() + parameters.first

print(total(physics.parameters()), bool(total.stats.cache_hits))
"""
EDITS = [
    ("IMPORTED = 1.0", "IMPORTED = 2.0", 54322.5),
    ("ATTRIBUTE = 20.0", "ATTRIBUTE = 30.0", 54332.5),
    ("[300.0]", "[400.0]", 54432.5),
    ("INNER = 4000.0", "INNER = 5000.0", 55432.5),
    ("return 50000.0", "return 60000.0", 65432.5),
    ("first: float\n    second: float", "second: float\n    first: float", 65432.5),
    ("Parameters", "Renamed", 65432.5),
]


def run(code, folder):
    # Python's own bytecode cache would miss an edit of the same length within the same second.
    environment = os.environ | {"NUMBA_CACHE_DIR": str(folder / "cache"), "PYTHONDONTWRITEBYTECODE": "1"}
    printed = subprocess.check_output([sys.executable, "-c", code], cwd=folder, env=environment, text=True)
    return printed.split()


@pytest.mark.slow
def test_an_edit_in_another_file_is_compiled_anew(tmp_path):
    physics = tmp_path / "physics.py"
    physics.write_text(PHYSICS)
    (tmp_path / "kernel.py").write_text(KERNEL)
    assert run("import kernel", tmp_path) == ["54321.5", "False"]
    assert run("import kernel", tmp_path) == ["54321.5", "True"]
    for old, new, expected in EDITS:
        physics.write_text(physics.read_text().replace(old, new))
        assert run("import kernel", tmp_path) == [str(expected), "False"], new
