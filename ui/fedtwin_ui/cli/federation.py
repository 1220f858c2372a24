"""`coordinator`, `join` and `sent`."""

from __future__ import annotations

import json
from contextlib import nullcontext
from enum import StrEnum
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

import fedtwin
from fedtwin_ui import rounds
from fedtwin_ui.cli import printing
from fedtwin_ui.cli.options import HERE, AsJson, PlantFolder, Seed, TwinName

if TYPE_CHECKING:
    from fedtwin.sharing.coordinating import CoordinatorStatus
    from fedtwin.sharing.outbox import SentReply
    from fedtwin_federation.runs import Run

coordinator = typer.Typer(help="Run a federation over the network.", no_args_is_help=True, rich_markup_mode=None)

Folder = Annotated[Path, typer.Option("--coordinator", "-c", metavar="DIR", help="The folder with coordinator.toml.")]
Name = Annotated[str, typer.Argument(metavar="NAME", help="The plant's name at this coordinator.")]


class Strategy(StrEnum):
    information = "information"
    fedavg = "fedavg"


@coordinator.command()
def init(
    directory: Annotated[Path, typer.Argument(metavar="DIR")],
    address: Annotated[str, typer.Option(metavar="HOST:PORT", help="As the plants will dial it.")],
    listen: Annotated[str | None, typer.Option(metavar="HOST:PORT", help="By default that port, everywhere.")] = None,
) -> None:
    """Write coordinator.toml, and make a certificate authority."""
    printing.say(
        f"Give every plant {fedtwin.Coordinator(directory).init(address, listen)}, and keep the rest to yourself."
    )


@coordinator.command()
def enrol(name: Name, key: Annotated[Path, typer.Argument(metavar="KEY_FILE")], folder: Folder = HERE) -> None:
    """Admit a plant by its federation.pub."""
    plant = fedtwin.Coordinator(folder).enrol(name, key)
    printing.say(f"Enrolled {plant.name}. Check with the plant that its fingerprint is {plant.fingerprint}.")


@coordinator.command()
def revoke(name: Name, folder: Folder = HERE) -> None:
    """Cut a plant's key off for good."""
    printing.say(f"Revoked {fedtwin.Coordinator(folder).revoke(name).name}.")


@coordinator.command()
def serve(
    folder: Folder = HERE,
    page: Annotated[bool, typer.Option(help="Show plants and rounds on a page, on this machine.")] = True,
    page_port: Annotated[int, typer.Option(min=0, max=65535, help="0 takes any free port.")] = 8060,
) -> None:
    """Let the plants dial: Flower's SuperLink behind nginx."""
    from fedtwin_ui.coordinator_page import showing

    hub = fedtwin.Coordinator(folder)
    with showing(hub, page_port) if page else nullcontext("") as url:
        hub.serve(lambda address: print(f"Plants can dial {address}.{url and f' The page is on {url}'}", flush=True))


@coordinator.command()
def run(
    twin: TwinName,
    folder: Folder = HERE,
    strategy: Annotated[Strategy, typer.Option(help="How the plants are weighted.")] = Strategy.information,
    seed: Seed = 0,
    as_json: AsJson = False,
) -> None:
    """Federate one twin, or go on with its unfinished run."""
    with printing.progress() as progress:
        done = fedtwin.Coordinator(folder).run(twin, strategy=strategy.value, seed=seed, progress=progress)
    printing.result(done, as_json, _run)


@coordinator.command()
def request(
    twin: TwinName,
    folder: Folder = HERE,
    strategy: Annotated[Strategy, typer.Option(help="How the plants are weighted.")] = Strategy.information,
    seed: Seed = 0,
    as_json: AsJson = False,
) -> None:
    """Have `serve` do a run, and wait for it. For a job that shares only the folder."""
    printing.result(fedtwin.Coordinator(folder).request(twin, strategy=strategy.value, seed=seed), as_json, _run)


@coordinator.command()
def status(
    folder: Folder = HERE,
    runs: Annotated[int, typer.Option(min=0, help="How many of the newest runs to show.")] = 3,
    as_json: AsJson = False,
) -> None:
    """Plants, runs, weights and rejections."""
    printing.result(fedtwin.Coordinator(folder).status(runs), as_json, _status)


def join(
    plant: PlantFolder = HERE,
    check: Annotated[bool, typer.Option("--check", help="Make the key, dial once and hang up.")] = False,
) -> None:
    """Take part in a coordinator's runs, within this plant's policy."""
    fedtwin.join(plant, check=check)


def sent(
    number: Annotated[int | None, typer.Argument(min=1, metavar="[NUMBER]", help="Print this reply whole.")] = None,
    plant: PlantFolder = HERE,
    newest: Annotated[int, typer.Option(min=1, max=2**31, help="How many to list.")] = 100,
    as_json: AsJson = False,
) -> None:
    """What has left this plant, down to the numbers."""
    found = fedtwin.sent(plant, number, newest=newest)
    printing.result(found, as_json, _listed if number is None else _whole)


def _run(run: Run) -> None:
    print(rounds.title(run))
    if run.rounds:
        printing.table(*rounds.by_plant(run))


def _status(found: CoordinatorStatus) -> None:
    print(f"Serving on {found.address}." if found.serving else "Not serving.")
    printing.table(["plant", "state", "fingerprint"], [[it.name, it.state, it.fingerprint] for it in found.plants])
    for each in found.runs:
        _run(each)


def _listed(replies: list[SentReply]) -> None:
    if not replies:
        print("Nothing has left this plant.")
        return
    printing.table(rounds.SENT, map(rounds.sent_row, replies))


def _whole(replies: list[SentReply]) -> None:
    _listed(replies)
    for name, value in (replies[0].header | replies[0].arrays).items():
        print(f"{name} = {json.dumps(value)}")
