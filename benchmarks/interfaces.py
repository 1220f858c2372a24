"""Every feature through each interface that has it, beside a baseline, as a Markdown table.

    python -m benchmarks.interfaces [FEATURE...] [--through CLI Python API page] [--sizes small large] [--seed N]

A FEATURE is any part of a name in the table. All inputs are SIMULATED. docs/validation/speed.md has the method.
Each row also goes to stderr as it is measured. One that fails is left out, and the exit status is then 1.
"""

import argparse
import compileall
import secrets
import sys
import tempfile
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Final

from benchmarks.interface_commands import COMMANDS, FAILED, Seconds, Timing, attempt, timed_command
from benchmarks.interface_inputs import SIZES, Inputs
from benchmarks.interface_server import timed_server

INTERFACES: Final = ("Python", "CLI", "API", "page")


def timings(inputs: Inputs, wanted: Callable[[str, str], bool]) -> Iterator[Timing]:
    for name in COMMANDS:
        yield from timed_command(name, inputs, wanted)
    with attempt("the server"):
        yield from timed_server(inputs, wanted)


def cells(timing: Timing) -> list[str]:
    def text(seconds: Seconds | None) -> str:
        if seconds is None:
            return ""
        return " / ".join(f"{each:.{3 if each < 0.1 else 2 if each < 10 else 0}f}" for each in seconds)

    return [text(each) for each in (timing.cold, timing.warm, timing.bare)]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("features", nargs="*")
    parser.add_argument("--through", nargs="+", choices=INTERFACES, default=INTERFACES)
    parser.add_argument("--sizes", nargs="+", choices=SIZES, default=list(SIZES))
    parser.add_argument("--seed", type=int, default=secrets.randbelow(1_000_000), help="by default a fresh one")
    given = parser.parse_args()

    def wanted(feature: str, interface: str) -> bool:
        return interface in given.through and any(word in feature for word in given.features or [""])

    for package in ("connectors", "federation", "fedtwin", "twins", "ui"):  # as pip does
        compileall.compile_dir(Path(__file__).parents[1] / package, quiet=1)
    rows: dict[tuple[str, str, str], dict[str, list[str]]] = {}
    for size in given.sizes:
        with tempfile.TemporaryDirectory() as folder:
            for timing in timings(Inputs(Path(folder), SIZES[size], given.seed), wanted):
                rows.setdefault(timing[:3], {})[size] = cells(timing)
                print(size, *timing[:3], *cells(timing), sep=" | ", file=sys.stderr, flush=True)
    if not (rows or FAILED):
        parser.error("no feature has such a name and interface")
    header = ["feature", "through", "baseline"]
    header += [f"{size}: {column}" for size in given.sizes for column in ("cold", "warm", "baseline")]
    print(f"Simulated, seed {given.seed}. Seconds, as wall / CPU.\n")
    lines = [header, ["---"] * len(header)]
    for key in sorted(rows, key=lambda key: [each[0] for each in rows].index(key[0])):
        lines.append([*key, *(cell for size in given.sizes for cell in rows[key].get(size, [""] * 3))])
    for row in lines:
        print(f"| {' | '.join(row)} |")
    if FAILED:
        sys.exit(f"Failed: {'; '.join(FAILED)}")


if __name__ == "__main__":
    main()
