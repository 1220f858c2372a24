"""The commands `fedtwin init`, which creates a plant's folder, and `fedtwin import`, which loads its data."""

from __future__ import annotations

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

import fedtwin
from fedtwin_ui.cli import printing
from fedtwin_ui.cli.options import CURRENT_FOLDER, AsJson, PlantFolder

if TYPE_CHECKING:
    from fedtwin.importing.import_report import ImportReport, SourceReport


def init(
    paths: Annotated[
        list[Path],
        typer.Argument(
            metavar="DIR [--from FILE...]", help="The folder to create and, after --from, your own data files."
        ),
    ],
    drafted: Annotated[bool, typer.Option("--from", help="Draft the mapping from the files that follow.")] = False,
    process: Annotated[
        str | None,
        typer.Option(
            metavar="lf|eaf",
            help="The process that the files describe: lf (ladle furnace) or eaf (arc furnace). By default it is "
            "guessed.",
        ),
    ] = None,
) -> None:
    """Create a plant's folder with a commented plant.toml.

    With --from, plant.toml also gets a draft of the mapping that turns your own files into events. Check the draft
    before you import.
    """
    directory, *files = [CURRENT_FOLDER, *paths] if drafted and paths[0].is_file() else paths
    if drafted != bool(files):
        raise typer.BadParameter("give one folder, and any files after --from")
    with printing.progress():
        path = fedtwin.init(directory, files, process=process)
    if drafted:
        printing.print_remark(
            f"Wrote {path}. Check the lines marked CONFIRM, then run `fedtwin import -p {directory} --dry-run`."
        )
    else:
        printing.print_remark(f"Wrote {path}. Set the time zone and the units, then run `fedtwin import`.")


def import_(
    files: Annotated[
        list[Path] | None,
        typer.Argument(metavar="[FILE...]", help="Files in fedtwin's native format, which has one event in each row."),
    ] = None,
    plant: PlantFolder = CURRENT_FOLDER,
    dry_run: Annotated[
        bool, typer.Option("--dry-run", help="Show the events that would result, and store nothing.")
    ] = False,
    replace: Annotated[
        list[str] | None,
        typer.Option(
            metavar="SOURCE",
            help="Also remove the events that this source brought earlier and no longer holds. The option may be "
            "repeated.",
        ),
    ] = None,
    as_json: AsJson = False,
) -> None:
    """Load events into the plant's database.

    Without files, the sources in plant.toml are read. Importing the same rows again does no harm.
    """
    with printing.progress() as progress:
        report = fedtwin.import_(plant, files or (), progress=progress, dry_run=dry_run, replace=replace or ())
    printing.print_result(report, as_json, _print_import_report)


def _print_import_report(report: ImportReport) -> None:
    """Print how many rows each source gave, and then a line for everything that the user should check."""

    def counts(source: SourceReport) -> tuple[int, ...]:
        return source.rows_read, source.new, source.repeats, sum(entry.count for entry in source.set_aside)

    if report.dry_run:
        _print_preview(report)
    printing.table(
        ["source", "rows read", "new events", "repeats", "set aside"],
        [[source.name, *(f"{count:,}" for count in counts(source))] for source in report.sources],
    )
    if report.first_time:
        print(f"{report.heats:,} heats, from {report.first_time} to {report.last_time}.")
    for source in report.sources:
        for entry in source.set_aside:
            print(f"Set aside, {entry}")
        if source.halved:
            print(f"{source.halved:,} analyses of {source.name}, written like <0.005, count as half their limit.")
        if source.unused_columns:
            print(f"Columns of {source.name} that were not read: {', '.join(source.unused_columns)}")
    if report.unpadded_heats:
        short, padded = report.unpadded_heats[0]
        print(
            f"{len(report.unpadded_heats):,} heats count twice, as {short} and {padded} do. If they are the same, give "
            f"the source that has lost the zeros `heat_digits = {len(padded)}`, and import again."
        )
    if report.grouped_heats:
        print(
            f"{len(report.grouped_heats):,} heats count twice, as {' and '.join(report.grouped_heats[0])} do. If they "
            "are the same, export the numbers without a thousands separator, and import again with `--replace SOURCE`."
        )
    if report.unlisted_materials:
        print(f"Materials not in plant.toml, learnt from a generic prior: {', '.join(report.unlisted_materials)}")
    if report.replaced_records:
        print(f"{report.replaced_records:,} records were replaced or withdrawn by rows with the same id, on any unit.")
    if report.equal_additions:
        print(
            f"{report.equal_additions:,} additions equal another in time, material and weight but not in id. All count."
        )
    if report.removed:
        verb = "would be" if report.dry_run else "were"
        print(f"{report.removed:,} events of earlier imports {verb} removed, since their sources no longer give them.")
    for name, count in report.stale.items():
        print(
            f"{count:,} events of {name} stay as an earlier mapping made them, since their rows were not read again. "
            f"`--replace {name}` removes them."
        )
    if report.first_time and not report.heats:
        print("No event names its heat. Those of a heat that no stored event names are seen by no twin.")
    if report.unknown_names:
        print(f"Names that no built-in twin reads: {', '.join(report.unknown_names)}")
    if report.unknown_units:
        print(f"Units not in plant.toml, stored but seen by no twin: {', '.join(report.unknown_units)}")
    if report.dry_run:
        print("A dry run: nothing was stored.")


def _print_preview(report: ImportReport) -> None:
    """Print the first events of a dry run and the range of each signal, which reveal a wrong mapping."""

    def number(value: object) -> object:
        return f"{value:.6g}" if isinstance(value, float) else value

    columns = ["time", "end", "unit", "heat", "kind", "name", "value"]
    columns += [key for key in ("where", "received", "id") if any(key in row for row in report.first_events)]
    print("The first events of each source:")
    printing.table(columns, [[number(row.get(key)) for key in columns] for row in report.first_events])
    printing.table(
        ["kind", "name", "events", "lowest", "mean", "highest"],
        [
            [signal.kind, signal.name, f"{signal.count:,}", *map(number, (signal.lowest, signal.mean, signal.highest))]
            for signal in report.signals
        ],
    )
