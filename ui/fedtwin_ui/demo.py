"""Three simulated plants: federated, and live on one page."""

import heapq
import tempfile
import webbrowser
from collections.abc import Callable
from contextlib import ExitStack
from dataclasses import replace
from itertools import chain, dropwhile, islice, tee
from pathlib import Path
from threading import Event
from typing import TYPE_CHECKING, Final

from fedtwin.access.accounts import first_link, link_url
from fedtwin.access.secrets import Purpose
from fedtwin.child_process import apart
from fedtwin.clock import ReplayClock, wall_ms
from fedtwin.config import FILE_NAME
from fedtwin.plant import Plant, open_plant
from fedtwin.progress import Progress, quiet
from fedtwin.server.demo_preparation import COMPILED, backstage
from fedtwin.server.replay import Replay, check_speed, timed_messages
from fedtwin.server.serving import listening, serving, sleep_forever
from fedtwin.simulator import SHOPS, Shop, fresh_heats, plant_toml
from fedtwin.stop_signals import until_stopped
from fedtwin.warming import TWINS
from fedtwin_twins.errors import InputError
from fedtwin_twins.events import HOUR_MS, MINUTE_MS, concat_events
from fedtwin_ui.serve import load_web_application

if TYPE_CHECKING:
    from fedtwin.sharing.federating import FederationReport

_UNDER_WAY_MS: Final = 9 * MINUTE_MS


def demo(
    directory: str | Path | None = None,
    *,
    port: int = 8050,
    speed: float = 15.0,
    open_browser: bool = True,
    progress: Progress = quiet,
    on_ready: Callable[[str], None] = lambda url: print(f"The demo is on {url} (Ctrl-C stops it)", flush=True),
    on_federated: Callable[["FederationReport"], None] = lambda _: None,
) -> None:
    """Play simulated heats until Ctrl-C or SIGTERM. The plants are kept only if a `directory` is given.

    The page opens first, on the priors, and the plants take up their fitted models while it runs. `on_ready` gets
    a one-time link that signs in as the administrator.
    """
    check_speed(speed)
    with until_stopped(), listening("127.0.0.1", port) as listener, ExitStack() as stack:
        root = Path(directory or stack.enter_context(tempfile.TemporaryDirectory(prefix="fedtwin-demo-")))
        if taken := [root / shop.name for shop in SHOPS if (root / shop.name).exists()]:
            raise InputError(f"{taken[0]} exists already, and was left as it is: name a new folder for the demo")
        shops, now_ms = {root / shop.name: replace(shop, alloying=True) for shop in SHOPS}, wall_ms()
        plants = [(stack.enter_context(_new_plant(shop, folder)), shop) for folder, shop in shops.items()]
        past_ms = now_ms - _UNDER_WAY_MS - 2 * HOUR_MS  # before the first fresh heat was charged
        news, compiled = stack.enter_context(apart(backstage, shops, past_ms)), Event()
        played = [(plant, _under_way(plant, shop, now_ms, speed)) for plant, shop in plants]
        server = stack.enter_context(
            serving(listener, played, load_web_application, lambda twin: twin in TWINS and not compiled.is_set())
        )
        # A link works once, so the browser that is opened gets one of its own.
        links = [link_url(server.url, first_link(plants[0][0], Purpose.ENTRY) or "") for _ in range(1 + open_browser)]
        on_ready(links[0])
        if open_browser:
            webbrowser.open(links[1])
        for each in news:
            if each is COMPILED:
                compiled.set()
            elif isinstance(each, str):
                progress(each)
            else:
                on_federated(each)
        sleep_forever()


def _new_plant(shop: Shop, directory: Path) -> Plant:
    try:
        directory.mkdir(parents=True)
        (directory / FILE_NAME).write_text(plant_toml(shop, eaf=True), "utf-8")
    except OSError as error:
        raise InputError(f"{directory} cannot be made: {error.strerror}") from None
    return open_plant(directory)


def _under_way(plant: Plant, shop: Shop, now_ms: int, speed: float) -> Replay:
    """Store what is known of the fresh heats by now, so that there is advice at once. The replay has the rest.

    The furnaces work at once: the arc furnace melts a heat while the ladle treats the one before.
    """
    begun, melted, treated = tee(fresh_heats(shop, now_ms - _UNDER_WAY_MS), 3)
    events = concat_events([heat.events for heat in chain.from_iterable(islice(begun, 2))])
    plant.store.append(events[events["received_ms"] <= now_ms])
    messages = heapq.merge(
        timed_messages(furnace.events for furnace, _ in melted), timed_messages(ladle.events for _, ladle in treated)
    )
    return Replay("simulated heats", dropwhile(lambda timed: timed[0] <= now_ms, messages), ReplayClock(now_ms, speed))
