import asyncio

import httpx
import pytest

from fedtwin.live.live_plant import LivePlant, UnitState
from fedtwin.live.screen_state import TWIN_FAILED, ScreenState, write_screen_state
from fedtwin_ui.pages import live_updates, unit_screen
from fedtwin_ui.web_app import create_unguarded_application
from tests.live import empty_plant


@pytest.mark.slow
def test_twenty_browsers_share_one_drawing_of_each_state(tmp_path, monkeypatch):
    drawn, draw = [], unit_screen.draw
    monkeypatch.setattr(unit_screen, "draw", lambda *asked: drawn.append(asked) or draw(*asked))
    monkeypatch.setattr(live_updates, "_REDRAW_S", 600)

    async def watch(live):
        transport = httpx.ASGITransport(create_unguarded_application({"good": live}))
        async with httpx.AsyncClient(transport=transport, base_url="http://localhost") as client:

            def ask(tag):
                url = "/live?screen=good · LF1&view=temperature"
                return asyncio.gather(*(client.get(url, headers={"If-None-Match": tag}) for _ in range(20)))

            first = await ask("")
            waiting = ask(first[0].headers["etag"])
            await asyncio.sleep(0.2)
            assert not waiting.done()
            write_screen_state(live.plant, "LF1", ScreenState({"lf-temperature": UnitState()}, TWIN_FAILED))
            return [{answer.json()["headline"]["children"] for answer in each} for each in (first, await waiting)]

    with empty_plant(tmp_path) as plant:
        assert asyncio.run(watch(LivePlant(plant))) == [{"Starting"}, {"No advice"}]
    assert len(drawn) == 2
