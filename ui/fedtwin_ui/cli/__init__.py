"""The `fedtwin` command. Each command is a thin call of the function of the same name, which loads on first use."""

import atexit
import gc
import sys
from enum import StrEnum
from pathlib import Path
from typing import Annotated

import typer

import fedtwin
from fedtwin_twins.errors import InputError, NotConvergedError
from fedtwin_ui.cli import access, data, printing
from fedtwin_ui.cli.backups import backup, migrate, restore
from fedtwin_ui.cli.cluster import cluster
from fedtwin_ui.cli.emissions import footprint
from fedtwin_ui.cli.federation import Strategy, coordinator, join, sent
from fedtwin_ui.cli.hardness import vickers, vickers_adapt
from fedtwin_ui.cli.optimising import optimise
from fedtwin_ui.cli.options import HERE, AsJson, PlantFolder, Port, Seed, Speed, TwinName
from fedtwin_ui.cli.quenching import quench
from fedtwin_ui.cli.running import dead_letters, move_store, serve

app = typer.Typer(
    help="Federated digital twins for metal plants.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)


class Split(StrEnum):
    time = "time"
    group = "group"


def main() -> None:
    # The libraries make a million objects that stay. Searching them for garbage took a quarter of a short command.
    gc.set_threshold(20_000)
    atexit.register(gc.freeze)
    try:
        app()
    except (InputError, NotConvergedError) as error:
        sys.exit(f"fedtwin: {error}")


@app.command()
def demo(
    directory: Annotated[Path | None, typer.Argument(metavar="[DIR]", help="Keep the plants here.")] = None,
    port: Port = 8050,
    speed: Speed = 15.0,
    browser: Annotated[bool, typer.Option(help="Open the page.")] = True,
) -> None:
    """Three simulated plants, federated, live in the browser."""
    fedtwin.demo(
        directory, port=port, speed=speed, open_browser=browser, progress=printing.say, on_federated=printing.federation
    )


app.command()(data.init)
app.command("import")(data.import_)


@app.command()
def fit(twin: TwinName, plant: PlantFolder = HERE, seed: Seed = 0, as_json: AsJson = False) -> None:
    """Fit on this plant alone; promote through the gate."""
    with printing.progress() as progress:
        report = fedtwin.fit(plant, twin, seed=seed, progress=progress)
    printing.result(report, as_json, printing.fitted)


@app.command()
def federate(
    twin: TwinName,
    plants: Annotated[list[Path], typer.Argument(metavar="DIR DIR...")],
    strategy: Annotated[Strategy, typer.Option(help="How the plants are weighted.")] = Strategy.information,
    gate: Annotated[bool, typer.Option(help="Without the gate, every plant adopts the result.")] = True,
    seed: Seed = 0,
    as_json: AsJson = False,
) -> None:
    """Federate plants in one process; each decides what it keeps."""
    with printing.progress() as progress:
        report = fedtwin.federate(twin, plants, strategy=strategy.value, gate=gate, seed=seed, progress=progress)
    printing.result(report, as_json, printing.federation)


@app.command()
def predict(
    twin: TwinName,
    output: Annotated[Path, typer.Option("--output", "-o", metavar="FILE", help="The CSV file to write.")],
    plant: PlantFolder = HERE,
) -> None:
    """Run the model in use on every heat."""
    with printing.progress() as progress:
        table = fedtwin.predict(plant, twin, output, progress=progress)
    printing.say(f"Wrote {len(table):,} predictions to {output}.")


@app.command()
def evaluate(
    twin: TwinName,
    plant: PlantFolder = HERE,
    split: Annotated[Split, typer.Option(help="Score the newest fifth of the heats, or a random one.")] = Split.time,
    baseline: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Your present model's predictions: heat, time, predicted.")
    ] = None,
    output: Annotated[
        Path | None, typer.Option("--output", "-o", metavar="FILE", help="The HTML report; by default in DIR.")
    ] = None,
    seed: Seed = 0,
    as_json: AsJson = False,
) -> None:
    """Score on unseen heats beside baselines, with an HTML report."""
    from fedtwin_ui.report import write_report

    with printing.progress() as progress:
        found = fedtwin.evaluate(plant, twin, split=split.value, baseline=baseline, seed=seed, progress=progress)
        write_report(found, output := output or plant / f"evaluation-{found.twin}.html", plant)
    printing.result(found, as_json, printing.evaluation)
    printing.say(f"The report is {output}.")


@app.command()
def advise(
    unit: str,
    heat: str,
    plant: PlantFolder = HERE,
    at: Annotated[str | None, typer.Option(metavar="TIME", help="Use only what was known then.")] = None,
    aim_temperature_c: Annotated[float | None, typer.Option(help="Try another aim; it is not stored.")] = None,
    aim_time: Annotated[str | None, typer.Option(metavar="TIME", help="Try another aim time.")] = None,
    as_json: AsJson = False,
) -> None:
    """What to do next on one heat."""
    found = fedtwin.advise(plant, unit, heat, at=at, aim_temperature_c=aim_temperature_c, aim_time=aim_time)
    printing.result(found, as_json, printing.advice)


@app.command()
def models(
    plant: PlantFolder = HERE,
    promote: Annotated[str | None, typer.Option(metavar="VERSION", help="Put this version in use.")] = None,
    rollback: Annotated[str | None, typer.Option(metavar="TWIN", help="Go back to the model before.")] = None,
    as_json: AsJson = False,
) -> None:
    """List the model versions, promote one, or roll back."""
    printing.result(fedtwin.models(plant, promote=promote, rollback=rollback), as_json, printing.versions)


app.command()(footprint)
app.command()(join)
app.command()(sent)
app.add_typer(coordinator, name="coordinator")
app.add_typer(cluster, name="cluster")
app.command()(optimise)
app.command()(vickers)
app.command()(vickers_adapt)
app.command()(quench)
app.command()(serve)
app.add_typer(access.users, name="users")
app.add_typer(access.tokens, name="tokens")
app.command()(access.audit)
app.command()(dead_letters)
app.command()(migrate)
app.command()(backup)
app.command()(restore)
app.command()(move_store)
