"""`fedtwin quench`."""

from __future__ import annotations

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

import fedtwin
from fedtwin_ui.cli import printing
from fedtwin_ui.cli.options import AsJson

if TYPE_CHECKING:
    from fedtwin.treatment.quenching import Quenched

_NO_TEMPER = 3  # the exit status, as of `optimise`


def quench(
    steel: Annotated[str, typer.Option(help="A grade (42CrMo4), mass % (C=0.41,Mn=0.8,Cr=1.0), or both.")],
    jominy: Annotated[bool, typer.Option("--jominy", help="The Jominy curve.")] = False,
    rate_k_per_s: Annotated[float | None, typer.Option(help="Steady cooling.")] = None,
    bar_mm: Annotated[float | None, typer.Option(help="Across a part of this diameter or thickness.")] = None,
    quenchant: Annotated[str | None, typer.Option("--in", help="oil, polymer, water, brine, gas or air.")] = None,
    cct: Annotated[bool, typer.Option("--cct", help="The CCT diagram.")] = False,
    grain_size: Annotated[float | None, typer.Option(help="ASTM number; 8 if unknown.")] = None,
    austenitise_c: Annotated[float | None, typer.Option(help="By default 845, or 30 above Ae3.")] = None,
    jominy_distance_mm: Annotated[float | None, typer.Option(help="Measured distance to half martensite.")] = None,
    shape: Annotated[str | None, typer.Option(help="cylinder (default), plate or sphere.")] = None,
    agitation: Annotated[float | None, typer.Option(help="0.5 is still, 1 moderate, 1.5 strong.")] = None,
    temper_to_hrc: Annotated[str | None, typer.Option(metavar="LOW..HIGH", help="Find the temper too.")] = None,
    load_t: Annotated[float | None, typer.Option(help="The tempering furnace's load; 0.1 by default.")] = None,
    tested_at: Annotated[
        str | None, typer.Option(help="surface (default), three_quarter_radius, half_radius or core.")
    ] = None,
    plant: Annotated[
        Path | None, typer.Option("--plant", "-p", metavar="DIR", help="Use this plant's models, not the priors.")
    ] = None,
    plot: Annotated[Path | None, typer.Option(metavar="FILE.html", help="Also draw the curves.")] = None,
    as_json: AsJson = False,
) -> None:
    """Phases and hardness of a low-alloy steel after cooling, and the temper for a hardness."""
    with printing.progress() as progress:
        progress("cooling")
        found = fedtwin.quench(
            steel,
            jominy=jominy,
            rate_k_per_s=rate_k_per_s,
            bar_mm=bar_mm,
            cct=cct,
            quenchant=quenchant,
            shape=shape,
            agitation=agitation,
            grain_size=grain_size,
            austenitise_c=austenitise_c,
            jominy_distance_mm=jominy_distance_mm,
            temper_to_hrc=temper_to_hrc,
            load_t=load_t,
            tested_at=tested_at,
            directory=plant,
        )
    if plot:
        from fedtwin_ui.figures.schedules import write_curves

        write_curves(found.temper.curves if found.temper else found.curves, plot, _title(found))
    printing.result(found, as_json, _print)
    if found.temper and not found.temper.feasible:
        raise typer.Exit(_NO_TEMPER)


def _title(found: Quenched) -> str:
    analysis = ", ".join(f"{pct:g} {name}" for name, pct in found.steel.items() if pct)
    return f"{analysis}; {found.cooling} from {found.austenitise_c:g} °C. Model: {found.model}"


def _print(found: Quenched) -> None:
    print(_title(found))
    facts = {
        "Ae3 {:g} °C": found.ae3_c,
        "Ae1 {:g} °C": found.ae1_c,
        "Bs {:g} °C": found.bainite_start_c,
        "Ms {:g} °C": found.martensite_start_c,
        "critical rate {:g} K/s": found.critical_rate_k_per_s,
        "ideal diameter {:.0f} mm (ASTM A255)": found.ideal_diameter_mm,
    }
    print(", ".join(text.format(value) for text, value in facts.items() if value is not None))
    place = "mm from the end" if found.hardness_hv is None else "mm deep"
    head = [place, "K/s at 700 °C", "HRC", "HV", "90 % interval, HV", "ferrite, pearlite", "bainite", "martensite"]
    rows = [
        [
            f"{it.position_mm or 0:g}",
            f"{it.rate_k_per_s:g}",
            "" if it.hardness_hrc is None else f"{it.hardness_hrc:.1f}",
            f"{it.hardness_hv:.0f}",
            f"{it.hardness_low_hv:.0f} to {it.hardness_high_hv:.0f}",
            *(f"{share:.0%}" for share in it.fractions.values()),
        ]
        for it in found.points
    ]
    first = int(found.points[0].position_mm is None)
    printing.table(head[first:], (row[first:] for row in rows))
    cautions = found.cautions
    if temper := found.temper:
        settings, outputs = temper.best.settings, temper.best.outputs
        hrc, place = outputs["hardness_hrc"], temper.part["tested_at"].replace("_", " ")
        print("Temper" if temper.feasible else "No temper gives that hardness. The nearest is", end=" ")
        print(f"at {settings['temper_c']:g} °C for {settings['temper_min']:g} min once the core is hot.")
        print(
            f"Expect {hrc.value:.1f} HRC at the {place} (90 %: {hrc.low:.0f} to {hrc.high:.0f};"
            f" {min(hrc.chance or 0, 0.99):.0%} chance to be within the specification)"
            f" and {outputs['core_hrc'].value:.1f} HRC in the core. Model: {temper.model}"
        )
        print(
            f"A load of {temper.part['load_kg'] / 1000:g} t heats up in {outputs['heat_up_min'].value:.0f} min:"
            f" {outputs['time_h'].value:.1f} h and {outputs['energy_kwh'].value:.0f} kWh in all."
        )
        cautions = [*temper.extrapolation, *temper.cautions]
    for text in cautions:
        print(f"Caution: {text}.")
