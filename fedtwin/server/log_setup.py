"""Set up the server's log, which goes to standard error as text or as JSON."""

import logging

from pythonjsonlogger.json import JsonFormatter


def log_to_stderr(*, as_json: bool) -> None:
    """Send fedtwin's messages, and the warnings and errors of libraries, to standard error.

    As JSON, each record is one line, with its traceback and with fields such as `plant` and `role`.
    """
    handler = logging.StreamHandler()
    names = {"levelname": "level", "name": "logger", "timestamp": "time"}
    structured = JsonFormatter(["levelname", "name", "message"], rename_fields=names, timestamp=True)
    handler.setFormatter(structured if as_json else logging.Formatter("%(asctime)s %(levelname)s %(message)s"))
    handler.addFilter(lambda record: record.levelno >= logging.WARNING or record.name.startswith("fedtwin"))
    logging.basicConfig(handlers=[handler], force=True)
    logging.getLogger("fedtwin").setLevel(logging.INFO)
    logging.captureWarnings(True)
