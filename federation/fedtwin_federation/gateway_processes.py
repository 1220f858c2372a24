"""Start and stop the two programs through which plants reach a coordinator.

The SuperLink is Flower's message broker between the coordinator and the plants. It serves the fleet API, which plants
use, on the same port as a control API that has no login. So it listens on loopback only, and nginx stands in front of
it and passes on nothing but the fleet API.
"""

import ctypes
import os
import shutil
import signal
import socket
import subprocess
import sys
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from importlib.resources import files
from pathlib import Path
from string import Template
from typing import Final

from fedtwin_federation.flower_internals import MAX_MESSAGE_BYTES
from fedtwin_federation.keys import create_server_certificate
from fedtwin_federation.settings import CoordinatorSettings
from fedtwin_twins.errors import InputError

# The SuperLink is started through its entry point, since its script may not be on the PATH of cron or a service.
_START_SUPERLINK: Final = (
    "import importlib.metadata as m; m.entry_points(group='console_scripts')['flower-superlink'].load()()"
)
_STOP_TIMEOUT_S: Final = 5.0
_PR_SET_PDEATHSIG: Final = 1  # from Linux's prctl.h


@contextmanager
def running_gateway(
    folder: Path, settings: CoordinatorSettings, admit: Callable[[], None], key_status_port: int
) -> Iterator[Callable[[], None]]:
    """Run the SuperLink and nginx for the length of a `with` block.

    `admit` is called once the SuperLink is up and before plants can connect, so that it can register their keys. The
    block gets a function that raises `InputError` if either program has ended. nginx passes questions about a key on
    to `key_status_port`.
    """
    nginx = shutil.which("nginx", path=os.pathsep.join([*os.get_exec_path(), "/usr/sbin"]))
    if nginx is None:
        raise InputError("nginx is not installed, and it keeps the plants from the control API: `apt install nginx`")
    folder, (host, _, port) = folder.resolve(), settings.listen.rpartition(":")
    for key, address in (("listen", (host.strip("[]"), int(port))), ("link_port", ("127.0.0.1", settings.link_port))):
        try:
            socket.create_server(address, family=socket.AF_INET6 if ":" in address[0] else socket.AF_INET).close()
        except OSError as error:
            reason = (error.strerror or str(error)).partition(" (")[0].lower()
            raise InputError(f"port {address[1]} cannot be used: {reason}. It is `{key}` in coordinator.toml") from None
    create_server_certificate(folder, settings.address.rpartition(":")[0])
    values = {"LISTEN": settings.listen, "LINK_PORT": settings.link_port, "MOST_BYTES": MAX_MESSAGE_BYTES - 1024}
    values["KEY_STATUS_PORT"] = key_status_port
    template = Template(files("fedtwin_federation").joinpath("nginx.conf").read_text("utf-8"))
    (folder / "nginx.conf").write_text(template.safe_substitute(values), "utf-8")
    # With process isolation the SuperLink starts no SuperExec, which is the part of Flower that would run the code
    # that comes with a run. It is given no database, so it stores no update.
    link_command = [
        sys.executable, "-Pc", _START_SUPERLINK, "--host=127.0.0.1", f"--port={settings.link_port}",
        "--isolation=process", "--enable-supernode-auth", "--disable-runtime-dependency-installation",
        "--ssl-ca-certfile=ca.crt", "--ssl-certfile=server.crt", "--ssl-keyfile=server.key",
    ]  # fmt: skip
    with _running_program("superlink", link_command, folder, "127.0.0.1", settings.link_port) as check_link:
        admit()
        probe_host = {"0.0.0.0": "127.0.0.1", "[::]": "::1"}.get(host, host.strip("[]"))
        nginx_command = [nginx, "-p", f"{folder}/", "-c", "nginx.conf", "-e", "stderr"]
        with _running_program("nginx", nginx_command, folder, probe_host, int(port)) as check_nginx:

            def check() -> None:
                check_link()
                check_nginx()

            yield check


@contextmanager
def _running_program(
    name: str, command: Sequence[str], folder: Path, host: str, port: int
) -> Iterator[Callable[[], None]]:
    """Start a program, wait until it listens, and yield a function that raises if it has ended. Stop it afterwards."""
    log = folder / f"{name}.log"
    # Flower's own variables are not inherited, since some of them open further ports or another database.
    environment = {key: value for key, value in os.environ.items() if not key.startswith("FLWR_")} | {
        "FLWR_HOME": str(folder / "flower"),
        "FLWR_LOG_LEVEL": "ERROR",
        "FLWR_TELEMETRY_ENABLED": "0",
        "FLWR_DISABLE_UPDATE_CHECK": "1",
    }
    with log.open("wb") as file:
        child = subprocess.Popen(
            command, cwd=folder, env=environment, stdin=subprocess.DEVNULL, stdout=file, stderr=file,
            start_new_session=True, preexec_fn=_die_with_parent if sys.platform == "linux" else None,
        )  # fmt: skip

    def check() -> None:
        if child.poll() is not None:
            # The message quotes the log, since nobody can open a file in a Kubernetes pod that has ended.
            tail = log.read_text("utf-8", "replace").strip()[-500:]
            raise InputError(f"{name} has ended with code {child.returncode}; {log} ends with: {tail or 'nothing'}")

    try:
        while not _is_listening(host, port):
            check()
            time.sleep(0.1)
        yield check
    finally:
        child.terminate()
        with suppress(subprocess.TimeoutExpired):
            child.wait(_STOP_TIMEOUT_S)
        child.kill()
        child.wait()


def _die_with_parent() -> None:
    """Have Linux end this child when its parent dies, so that a killed coordinator leaves no port taken."""
    ctypes.CDLL(None).prctl(_PR_SET_PDEATHSIG, signal.SIGTERM)


def _is_listening(host: str, port: int) -> bool:
    with suppress(OSError), socket.create_connection((host, port), 1):
        return True
    return False
