"""`fedtwin vickers` and `fedtwin vickers-adapt`."""

from __future__ import annotations

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

import fedtwin
from fedtwin_ui.cli import printing
from fedtwin_ui.cli.options import HERE, AsJson, PlantFolder, Seed

if TYPE_CHECKING:
    from fedtwin.lab.teaching import AdaptReport
    from fedtwin_twins.hardness.vickers.standard import Reading

Weights = Annotated[Path | None, typer.Option(metavar="FILE", help="Weights from vickers-adapt.")]


def vickers(
    images: Annotated[list[Path], typer.Argument(metavar="IMAGE...", help="PNG, JPEG, TIFF or BMP, or folders.")],
    load_kgf: Annotated[float | None, typer.Option(help="The test load: 0.2 for HV 0.2.")] = None,
    um_per_px: Annotated[float | None, typer.Option(help="The scale. Without it, pixels only.")] = None,
    light_metal: Annotated[bool, typer.Option("--light-metal", help="Ask for 6 diagonals' spacing, not 3.")] = False,
    output: Annotated[Path | None, typer.Option("--output", "-o", metavar="FILE", help="Write a CSV file.")] = None,
    overlays: Annotated[Path | None, typer.Option(metavar="DIR", help="Write the marked images here.")] = None,
    weights: Weights = None,
    heat: Annotated[str | None, typer.Option(help="Store the valid readings as this heat's.")] = None,
    unit: Annotated[str | None, typer.Option(help="By default, the last that the heat was on.")] = None,
    plant: PlantFolder = HERE,
    as_json: AsJson = False,
) -> None:
    """Vickers hardness from micrographs."""
    with printing.progress() as progress:
        report = fedtwin.vickers(
            images, load_kgf=load_kgf, um_per_px=um_per_px, light_metal=light_metal, weights=weights, output=output,
            overlays=overlays, heat=heat, unit=unit, plant=plant, progress=progress,
        )  # fmt: skip
    printing.result(report.readings, as_json, _readings)
    if report.readings and not (load_kgf and um_per_px):
        printing.say("A hardness needs both --load-kgf and --um-per-px.")
    for image in report.without_indentation:
        printing.say(f"{image}: no indentation found.")
    for words in report.stored:
        printing.say(f"{words}.")
    for reading in report.readings if heat else ():
        if not reading.valid:
            printing.say(f"Not stored: {reading.image}, indentation {reading.number}: {reading.remarks}.")
    for image, reason in report.unreadable.items():
        printing.say(f"fedtwin: {image}: {reason}")
    if report.unreadable or (heat and not report.stored):
        raise typer.Exit(1)


def vickers_adapt(
    images: Annotated[Path, typer.Argument(metavar="IMAGES", help="A folder of micrographs.")],
    masks: Annotated[Path, typer.Argument(metavar="MASKS", help="A folder of masks with the same names.")],
    plant: Annotated[Path | None, typer.Option("--plant", "-p", metavar="DIR", help="Keep the weights here.")] = None,
    output: Annotated[Path | None, typer.Option("--output", "-o", metavar="FILE", help="Or write them.")] = None,
    weights: Weights = None,
    steps: Annotated[int, typer.Option(min=1, max=10_000, help="Of training.")] = 400,
    seed: Seed = 0,
    as_json: AsJson = False,
) -> None:
    """Adapt the Vickers networks to your own labelled images."""
    with printing.progress() as progress:
        found = fedtwin.vickers_adapt(
            images, masks, output, plant=plant, weights=weights, steps=steps, seed=seed, progress=progress
        )
    printing.result(found, as_json, _adapted)
    if output:
        printing.say(f"Wrote {output}. Use it with --weights.")


def _readings(readings: list[Reading]) -> None:
    def pair(lengths: list[float] | None) -> str:
        return ", ".join(f"{length:.2f}" for length in lengths or ())

    rows = [
        [it.image, it.number, pair(it.diagonals_px), pair(it.diagonals_um), it.hardness, it.remarks] for it in readings
    ]
    if rows:
        printing.table(["image", "no.", "diagonals, px", "diagonals, µm", "hardness", "ISO 6507"], rows)


def _adapted(report: AdaptReport) -> None:
    print(f"Trained on {report.trained_on} images, and held out {len(report.held_out)}.")
    print(f"Their mean Dice score was {report.dice_before:.3f}, and is {report.dice_after:.3f} after adapting.")
    if not report.adopted:
        print("That is no better, so the file holds the weights as they were.")
    if report.without_mask:
        print(f"Left out, for want of a mask: {', '.join(report.without_mask)}")
