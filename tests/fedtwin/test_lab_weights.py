"""Which Vickers weights a laboratory measures with, and when `vickers_adapt` replaces them.

A plant uses the weights in its database, else the file `vickers.safetensors` in its folder, else the shipped ones.
"""

import shutil
import sqlite3
from contextlib import closing

import cv2
import numpy as np
import pytest
from safetensors.numpy import load_file, save_file

import fedtwin
from tests import micrographs

pytestmark = pytest.mark.slow

INDENTATION = (160, 120, 125)  # x, y and diagonal, in pixels
PLANT_TOML = 'name = "lab"\ntimezone = "UTC"\n[units.F1]\nprocess = "quench"\n'


@pytest.fixture(scope="module")
def examples(tmp_path_factory):
    """Make a folder with three `images`, their `masks`, and `blind.safetensors`: weights that find nothing."""
    folder = tmp_path_factory.mktemp("examples")
    (folder / "masks").mkdir()
    for seed in range(3):
        micrographs.save(folder / "images" / f"{seed}.png", INDENTATION, seed=seed)
        image, (corners,) = micrographs.micrograph(INDENTATION, seed=seed)
        mask = cv2.fillPoly(np.zeros(image.shape, np.uint8), [np.round(corners).astype(np.int32)], 255)
        cv2.imwrite(str(folder / "masks" / f"{seed}.png"), mask)
    adapt(folder, output=folder / "adapted.safetensors")
    zeros = {name: np.zeros_like(array) for name, array in load_file(folder / "adapted.safetensors").items()}
    save_file(zeros, folder / "blind.safetensors")
    return folder


def adapt(examples, **options):
    return fedtwin.vickers_adapt(examples / "images", examples / "masks", steps=1, **options)


def measure(examples, **options):
    return fedtwin.vickers(examples / "images" / "0.png", **options).readings


def make_plant(folder, database_toml=""):
    (folder / "plant.toml").write_text(PLANT_TOML + database_toml)
    return folder


def test_a_new_plant_measures_with_the_shipped_weights_and_gets_no_database(examples, tmp_path):
    (reading,) = measure(examples, plant=make_plant(tmp_path))
    assert [reading] == measure(examples)
    assert [path.name for path in tmp_path.iterdir()] == ["plant.toml"]


def test_a_file_in_the_plants_folder_is_used_unless_another_is_named(examples, tmp_path):
    shutil.copy(examples / "blind.safetensors", make_plant(tmp_path) / "vickers.safetensors")
    assert not measure(examples, plant=tmp_path)
    assert measure(examples, plant=tmp_path, weights=examples / "adapted.safetensors")


def test_better_weights_replace_the_plants_and_worse_ones_do_not(examples, tmp_path, database_toml):
    blind, in_folder = examples / "blind.safetensors", make_plant(tmp_path, database_toml) / "vickers.safetensors"
    shutil.copy(blind, in_folder)

    better = adapt(examples, plant=tmp_path)
    assert better.adopted and better.dice_before == 0 and better.dice_after > 0.9
    (reading,) = measure(examples, plant=tmp_path)  # The database goes before the file, which is left as it was.
    assert reading.diagonals_px == pytest.approx([125, 125], rel=0.02)
    assert in_folder.read_bytes() == blind.read_bytes()

    worse = adapt(examples, plant=tmp_path, weights=blind)
    assert not worse.adopted and worse.dice_before == better.dice_after
    assert measure(examples, plant=tmp_path) == [reading]


def test_the_database_of_a_newer_fedtwin_is_refused(examples, tmp_path):
    fedtwin.migrate(make_plant(tmp_path))
    with closing(sqlite3.connect(tmp_path / "plant.sqlite")) as database:
        database.executescript("UPDATE alembic_version SET version_num = '9999'")
    with pytest.raises(fedtwin.InputError, match="written by a newer fedtwin"):
        measure(examples, plant=tmp_path)
