"""The two programs that plants dial: Flower's SuperLink on loopback, and nginx in front of it."""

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

from fedtwin_federation.internals import MOST_MESSAGE_BYTES
from fedtwin_federation.keys import certify_server
from fedtwin_federation.settings import CoordinatorSettings
from fedtwin_twins.errors import InputError

# By its entry point, since the script may be on no PATH that cron or a service has.
_SUPERLINK: Final = (
    "import importlib.metadata as m; m.entry_points(group='console_scripts')['flower-superlink'].load()()"
)
_STOPPING_S: Final = 5.0
_PR_SET_PDEATHSIG: Final = 1


@contextmanager
def gateway(folder: Path, settings: CoordinatorSettings, admit: Callable[[], None]) -> Iterator[Callable[[], None]]:
    """Start both, and give a function that raises once either has ended. `admit` is called before plants can dial."""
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
    certify_server(folder, settings.address.rpartition(":")[0])
    values = {"LISTEN": settings.listen, "LINK_PORT": settings.link_port, "MOST_BYTES": MOST_MESSAGE_BYTES - 1024}
    template = Template(files("fedtwin_federation").joinpath("nginx.conf").read_text("utf-8"))
    (folder / "nginx.conf").write_text(template.safe_substitute(values), "utf-8")
    # With process isolation it starts no SuperExec, so it runs no bundle. With no database it stores no update.
    link = [
        sys.executable, "-Pc", _SUPERLINK, "--host=127.0.0.1", f"--port={settings.link_port}",
        "--isolation=process", "--enable-supernode-auth", "--disable-runtime-dependency-installation",
        "--ssl-ca-certfile=ca.crt", "--ssl-certfile=server.crt", "--ssl-keyfile=server.key",
    ]  # fmt: skip
    with _running("superlink", link, folder, "127.0.0.1", settings.link_port) as check_link:
        admit()
        reachable = {"0.0.0.0": "127.0.0.1", "[::]": "::1"}.get(host, host.strip("[]"))
        proxy = [nginx, "-p", f"{folder}/", "-c", "nginx.conf", "-e", "stderr"]
        with _running("nginx", proxy, folder, reachable, int(port)) as check_nginx:

            def check() -> None:
                check_link()
                check_nginx()

            yield check


@contextmanager
def _running(name: str, command: Sequence[str], folder: Path, host: str, port: int) -> Iterator[Callable[[], None]]:
    log = folder / f"{name}.log"
    # Flower has variables that open further ports or another database.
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
            words = log.read_text("utf-8", "replace").strip()[-500:]  # Nobody can open a file in a pod that has ended.
            raise InputError(f"{name} has ended with code {child.returncode}; {log} ends with: {words or 'nothing'}")

    try:
        while not _listens(host, port):
            check()
            time.sleep(0.1)
        yield check
    finally:
        child.terminate()
        with suppress(subprocess.TimeoutExpired):
            child.wait(_STOPPING_S)
        child.kill()
        child.wait()


def _die_with_parent() -> None:
    """Or a coordinator that was killed would leave its ports taken."""
    ctypes.CDLL(None).prctl(_PR_SET_PDEATHSIG, signal.SIGTERM)


def _listens(host: str, port: int) -> bool:
    with suppress(OSError), socket.create_connection((host, port), 1):
        return True
    return False
