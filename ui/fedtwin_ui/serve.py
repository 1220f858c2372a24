"""`fedtwin serve`: start a plant's server, and give it the pages and the API to show."""

import logging
from collections.abc import Callable, Collection, Sequence
from pathlib import Path
from typing import Final

from starlette.types import ASGIApp

from fedtwin.access.accounts import first_link, link_url
from fedtwin.access_settings import is_loopback
from fedtwin.config import load_config
from fedtwin.live.live_plant import LivePlant
from fedtwin.plant import open_plant
from fedtwin.server.jobs import ROLES
from fedtwin.server.replay import replay_of_file
from fedtwin.server.serving import listening, serving, sleep_forever
from fedtwin.stop_signals import until_stopped
from fedtwin.store.database import require_current
from fedtwin_twins.errors import InputError

_log: Final = logging.getLogger(__name__)


def serve(
    directory: str | Path = ".",
    *,
    port: int = 8050,
    host: str = "127.0.0.1",
    roles: Collection[str] = ROLES,
    replay: str | Path | None = None,
    speed: float = 1.0,
    on_ready: Callable[[str], None] = lambda url: print(f"Serving on {url} (Ctrl-C stops it)", flush=True),
    on_link: Callable[[str], None] = lambda url: print(f"The administrator's one-time link: {url}", flush=True),
) -> None:
    """Consume the plant's topics, run its twins and show its pages, until Ctrl-C or SIGTERM. Port 0 takes any free one.

    Other processes may have some of the `roles`. With `replay`, a native file's events take the place of the topics,
    `speed` times faster than real time. Until an administrator can sign in, each start gives `on_link` a way in.
    """
    roles = {roles} if isinstance(roles, str) else set(roles)
    if not roles or not roles <= {*ROLES}:
        raise InputError(f"the roles are {', '.join(ROLES)}, and one at least is needed")
    if replay is None and speed != 1:
        raise InputError("a speed needs a file to replay")
    if replay is not None and roles != {*ROLES}:
        raise InputError("a replay needs all roles in one process")
    if "web" in roles and not is_loopback(host):
        _check_public(load_config(directory).access.url, host)
    with until_stopped(), listening(host, port) as listener, open_plant(directory) as plant:
        if "web" not in roles and "worker" not in roles and not (plant.config.kafka or plant.config.mqtt):
            raise InputError("there is nothing to ingest: plant.toml has neither [kafka] nor [mqtt]")
        if replay is not None and plant.config.database:
            raise InputError("a replay would stay in PostgreSQL: replay into a copy of the folder, without [database]")
        played = None if replay is None else replay_of_file(Path(replay), plant.config, speed, _log.warning)
        secret = first_link(plant) if "web" in roles else None
        with serving(listener, [(plant, played)], load_web_application, roles=roles) as server:
            on_ready(server.url)
            if secret:
                on_link(link_url(plant.config.access.url or server.url, secret))
            sleep_forever(lambda: require_current(plant.store.engine))


def _check_public(url: str | None, host: str) -> None:
    if url is None:
        raise InputError(
            f"to serve the pages on {host!r}, give the address that people will open as `url` under [access] in "
            'plant.toml, such as url = "https://twins.north.example"'
        )
    if url.startswith("http:"):
        _log.warning("access.url is not https, so passwords and sessions cross the network unencrypted")


def load_web_application(plants: Sequence[LivePlant]) -> ASGIApp:
    """Return the pages and the API. Dash is imported only here, since a process without the web role needs none."""
    from fedtwin_ui.web import application

    return application(plants)
