"""The commands of a plant's live operation."""

from enum import StrEnum
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

import fedtwin
from fedtwin_ui.cli import printing
from fedtwin_ui.cli.options import HERE, AsJson, PlantFolder, Port, Speed

if TYPE_CHECKING:
    from fedtwin.importing.dead_letters import LetterReport


class Role(StrEnum):
    ingest = "ingest"
    worker = "worker"
    web = "web"


class LogFormat(StrEnum):
    text = "text"
    json = "json"


def serve(
    plant: PlantFolder = HERE,
    port: Port = 8050,
    host: Annotated[str, typer.Option(help="With the web role, any but loopback needs access.url.")] = "127.0.0.1",
    role: Annotated[list[Role] | None, typer.Option(help="Only this role; may be repeated. By default all.")] = None,
    replay: Annotated[Path | None, typer.Option(metavar="FILE", help="Play a native file through Kafka.")] = None,
    speed: Speed = 1.0,
    log_format: Annotated[LogFormat, typer.Option(help="Of the log, on standard error.")] = LogFormat.text,
) -> None:
    """Consume Kafka or MQTT, run the twins and show the pages."""
    from fedtwin.server.logs import log_to_stderr

    log_to_stderr(as_json=log_format == LogFormat.json)
    fedtwin.serve(plant, port=port, host=host, roles=[each.value for each in role or Role], replay=replay, speed=speed)


def dead_letters(
    plant: PlantFolder = HERE,
    retry: Annotated[bool, typer.Option("--retry", help="Read them again, with plant.toml as it is now.")] = False,
    discard: Annotated[bool, typer.Option("--discard", help="Delete them. It needs --reason.")] = False,
    reason: Annotated[str | None, typer.Option(metavar="TEXT", help="Only those whose reason holds this.")] = None,
    output: Annotated[
        Path | None, typer.Option("--output", "-o", metavar="FILE", help="First save them, as JSON Lines.")
    ] = None,
    as_json: AsJson = False,
) -> None:
    """List, retry or discard the messages that could not be read."""
    with printing.progress() as progress:
        found = fedtwin.dead_letters(
            plant, retry=retry, discard=discard, reason=reason, output=output, progress=progress
        )
    printing.result(found, as_json, _letters)


def move_store(plant: PlantFolder = HERE) -> None:
    """Copy plant.sqlite into the empty database that plant.toml names."""
    with printing.progress() as progress:
        rows = fedtwin.move_store(plant, progress=progress)
    printing.say(f"Copied {rows['events']:,} events, {rows['models']:,} models and the rest of plant.sqlite.")


def _letters(report: "LetterReport") -> None:
    from fedtwin.clock import utc_text

    done = [
        f"{count:,} {word}" for word, count in (("stored", report.mended), ("discarded", report.discarded)) if count
    ]
    print(f"Dead letters: {', '.join([*done, f'{report.waiting:,} waiting'])}.")
    for each in report.reasons:
        print(f"\n{each.messages:,} x {each.detail}")
        print(f"  The newest: {utc_text(each.last_ms)}, {each.topic!r}, {each.place}\n  {each.payload!r}")
