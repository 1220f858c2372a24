"""Is anything lost or doubled when things break? python -m benchmarks.delivery_faults [--small-disk DIR]

SIMULATED ladle heats go through Kafka, late, out of order and partly twice, with corrections and unreadable messages
among them. The consumer is killed again and again, the broker and the database go away, and the disk fills up.
The store and the predictions must then equal those of a clean import.
"""

import argparse
import shutil
import tempfile
from contextlib import ExitStack
from functools import partial
from pathlib import Path

from tests.support import servers
from tests.support.delivery_faults import (
    UNREADABLE,
    Fault,
    away,
    disk_full,
    files_cannot_grow,
    run,
)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--small-disk", type=Path, help="an empty file system of 0.5 to 1 GB, which will be filled")
    disk = parser.parse_args().small_disk
    if disk and shutil.disk_usage(disk).total > 2**30:
        parser.error(f"{disk} is on a file system of more than 1 GB")
    tempfile.tempdir = str(disk) if disk else None
    print(f"Simulated heats, 20 kills, {UNREADABLE} unreadable messages")
    for name in ("PostgreSQL", "SQLite"):
        with ExitStack() as stack:
            folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))
            server = stack.enter_context(servers.postgres()) if name == "PostgreSQL" else None
            faults: list[Fault] = [partial(away, server) if server else files_cannot_grow]
            faults += [partial(disk_full, disk, server)] if disk else []
            print(f"{name}: {run(folder, 100_000, 20, server.toml() if server else '', faults)}", flush=True)


if __name__ == "__main__":
    main()
