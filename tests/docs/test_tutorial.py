"""The tutorial runs as it is written, and prints what it shows."""

import os
import re
import subprocess
import sys
from pathlib import Path

import pytest

from tests import manual

PAGE = [manual.ROOT / "docs/tutorial.md"]
NUMBER = r"[+-]?\d+\.\d+|\d+(?=%)"


def words_and_numbers(text):
    """Split a text, since the last digits of a fitted score differ between processors."""
    return re.sub(NUMBER, "#", text).replace("─", "").split(), [float(each) for each in re.findall(NUMBER, text)]


def run(command, folder):
    environment = os.environ | {"PATH": f"{Path(sys.executable).parent}:{os.environ['PATH']}", "COLUMNS": "120"}
    done = subprocess.run(
        command, shell=True, cwd=folder, env=environment, text=True, stdout=subprocess.PIPE, stderr=subprocess.STDOUT
    )
    assert done.returncode == 0, done.stdout
    return done.stdout


def edit_as_shown(path):
    (beginning,) = manual.blocks("toml", pages=PAGE)
    draft = path.read_text()
    path.write_text(beginning.text + draft[draft.index("\n[sources.") :])


@pytest.mark.slow
def test_each_command_prints_what_the_tutorial_shows(tmp_path):
    (tmp_path / "examples").symlink_to(manual.ROOT / "examples")
    blocks = manual.blocks("console", pages=PAGE)
    assert len(blocks) == 5
    for block in blocks:
        command, _, shown = block.text.removeprefix("$ ").partition("\n")
        words, numbers = words_and_numbers(run(command, tmp_path))
        shown_words, shown_numbers = words_and_numbers(shown)
        assert sorted(words) == sorted(shown_words), block
        assert numbers == pytest.approx(shown_numbers, rel=0.05, abs=0.1), block
        if " init " in command:
            edit_as_shown(tmp_path / "north/plant.toml")
