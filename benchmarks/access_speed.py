"""What the guard adds to a screen's request, and a search of a long audit log: python -m benchmarks.access_speed"""

import asyncio
import statistics
import tempfile
import time
from pathlib import Path

import httpx
from sqlalchemy import insert
from starlette.types import ASGIApp

from fedtwin.access import accounts, audit_log
from fedtwin.live.live_plant import LivePlant
from fedtwin.plant import open_plant
from fedtwin.simulator import SHOPS, plant_toml
from fedtwin.store.access_tables import audit
from fedtwin_ui.access.request_guard import RequestGuard
from fedtwin_ui.web_app import create_unguarded_application

_SCREENS, _ROUNDS, _RECORDS = 20, 15, 200_000


async def _round_ms(app: ASGIApp, token: str) -> float:
    """Processor time for all screens to get one answer."""
    options = {"base_url": "http://localhost", "headers": {"Authorization": f"Bearer {token}"}}
    async with httpx.AsyncClient(transport=httpx.ASGITransport(app), **options) as client:  # type: ignore[arg-type]
        times_ms = []
        for _ in range(_ROUNDS):
            start_s = time.process_time()
            for answer in await asyncio.gather(*(client.get("/live?screen=good · LF1") for _ in range(_SCREENS))):
                answer.raise_for_status()
            times_ms.append(1000 * (time.process_time() - start_s))
    return statistics.median(times_ms)


async def main(folder: Path) -> None:
    (folder / "plant.toml").write_text(plant_toml(SHOPS[1]))
    with open_plant(folder) as plant:
        api, token = (
            create_unguarded_application({"good": LivePlant(plant)}),
            accounts.add(plant, "x", accounts.AccountKind.TOKEN, ["viewer"]),
        )
        for name, app in (("without the guard", api), ("with the guard", RequestGuard(api, plant))):
            print(f"{_SCREENS} screens {name}: {await _round_ms(app, token):.1f} ms of processor time")
        words = "Changed the price of SiMn from 1.05 EUR/kg to 1.1 EUR/kg"
        row = {"actor": "Ada", "source": "10.0.0.7", "action": "price", "unit": "LF1", "words": words}
        with plant.store.engine.begin() as connection:
            connection.execute(insert(audit), [row | {"time_ms": 0, "folded": words.lower()}] * _RECORDS)
        for name, text, user in (("the newest", "", ""), ("an absent word", "lime", ""), ("a user", "", "Bob")):
            start_s = time.process_time()
            audit_log.search_audit_log(plant, text, user=user, newest=100)
            print(f"Of {_RECORDS:,} records, {name}: {1000 * (time.process_time() - start_s):.0f} ms")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        asyncio.run(main(Path(scratch)))
