"""Whether server or browser grows: python -m benchmarks.soak [--minutes 60]

It leaves the demo running, with one window of Chromium on an arc furnace's screen and one on a ladle's dashboard. The
first quarter of the time is warm-up: the plants federate, and the caches fill. Only the databases should grow after
that, since they keep every event and all advice. It needs Linux, for /proc.
"""

import argparse
import json
import os
import re
import shutil
import subprocess
import sys
import tempfile
import time
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any, Final
from urllib.parse import urlencode, urljoin

from scipy.stats import theilslopes
from websockets.sync.client import connect

from fedtwin_ui.cli.printing import table
from tests.support.servers import PATIENCE_S, until

SCREENS: Final = {"good · EAF1": "temperature", "good · LF1": "dashboard"}
CHROMIUM: Final = [
    "--headless", "--no-first-run", "--disable-background-networking",
    "--disable-component-update", "--disable-sync", "--disable-background-timer-throttling",
    "--disable-backgrounding-occluded-windows", "--disable-renderer-backgrounding",
]  # fmt: skip
FEWEST_SAMPLES: Final = 8
MB: Final = 1e6


@contextmanager
def started(command: list[str], log: Path, ready: str) -> Iterator[tuple[int, str]]:
    """The process's id, and the first match of `ready` in what it prints."""
    with log.open("w") as file, subprocess.Popen(command, stdout=file, stderr=file) as child:
        try:
            until(lambda: re.search(ready, log.read_text()) or child.poll() is not None, 3 * PATIENCE_S)
            found = re.search(ready, log.read_text())
            assert found, log.read_text()
            yield child.pid, found[0]
        finally:
            child.terminate()


def ask(address: str, method: str, **params: Any) -> Any:
    """One call of the DevTools protocol. Playwright would keep every answer and add scripts, so that a page grows."""
    with connect(address, proxy=None, open_timeout=PATIENCE_S, ping_interval=None) as debugger:
        debugger.send(json.dumps({"id": 1, "method": method, "params": params}))
        answer = json.loads(debugger.recv(PATIENCE_S))
    assert "result" in answer, answer
    return answer["result"]


def text_of(window: str, selector: str) -> str:
    expression = f"document.querySelector('{selector}')?.textContent"
    return str(ask(window, "Runtime.evaluate", expression=expression)["result"].get("value", ""))


def await_text(window: str, selector: str, good: Callable[[str], bool] = bool) -> None:
    def shown() -> bool:
        time.sleep(0.3)
        return good(text_of(window, selector))

    until(shown, 3 * PATIENCE_S)


def open_window(browser: str, url: str) -> str:
    """Its address for `ask`, once the page is live."""
    target = ask(browser, "Target.createTarget", url=url, newWindow=True, width=1920, height=1080)["targetId"]
    await_text(window := f"{browser.partition('/devtools')[0]}/devtools/page/{target}", "#clock")
    return window


def open_screens(browser: str, link: str) -> list[str]:
    ask(open_window(browser, link), "Page.close")  # It has signed in.
    windows = [open_window(browser, urljoin(link, f"/?{urlencode({'screen': unit})}")) for unit in SCREENS]
    for window, view in zip(windows, SCREENS.values(), strict=True):
        await_text(window, f"#view label:has([value={view}])")
        ask(window, "Runtime.evaluate", expression=f"document.querySelector('#view [value={view}]').click()")
        await_text(window, f".on-{view} #headline")
    return windows


def memory_mb(pid: int) -> float:
    """What it has allocated. Mapped libraries are left out, since their share changes with every other process."""
    found = re.search(r"^Pss_Anon: +(\d+)", Path(f"/proc/{pid}/smaps_rollup").read_text(), re.MULTILINE)
    return 1024 * int(found[1]) / MB if found else 0


def of_server(pid: int, plants: Path) -> dict[str, float]:
    return {
        "server, MB": memory_mb(pid),
        "threads": len([*Path(f"/proc/{pid}/task").iterdir()]),
        "open files": len([*Path(f"/proc/{pid}/fd").iterdir()]),
        "databases, MB": sum(path.stat().st_size for path in plants.glob("*/plant.sqlite*")) / MB,
    }


def of_browser(browser: str, windows: list[str]) -> dict[str, float]:
    """Summed over the windows. A page that has stopped does not grow either, so that is an error."""
    sums = Counter[str]()
    for window in windows:
        await_text(window, "#clock", text_of(window, "#clock").__ne__)
        ask(window, "HeapProfiler.collectGarbage")
        sums.update(ask(window, "Runtime.getHeapUsage") | ask(window, "Memory.getDOMCounters"))
    processes = ask(browser, "SystemInfo.getProcessInfo")["processInfo"]
    return {
        "JS heap, MB": sums["usedSize"] / MB,
        "DOM nodes": sums["nodes"],
        "listeners": sums["jsEventListeners"],
        "browser, MB": sum(memory_mb(each["id"]) for each in processes),
    }


def soak(minutes: float, speed: float) -> Iterator[dict[str, float]]:
    with ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory(ignore_cleanup_errors=True)))
        demo = [
            sys.executable,
            "-c",
            "from fedtwin_ui.cli import main; main()",
            "demo",
            str(folder / "plants"),
            "--no-browser",
        ]
        pid, link = stack.enter_context(started([*demo, "--port=0", f"--speed={speed}"], folder / "demo", r"http\S+"))
        chromium = [shutil.which("chromium") or "chromium", *CHROMIUM, f"--user-data-dir={folder / 'profile'}"]
        chromium += ["--no-sandbox"] * (os.geteuid() == 0)  # As root it does not start otherwise.
        chromium += ["--remote-debugging-port=0", "about:blank"]
        _, browser = stack.enter_context(started(chromium, folder / "chromium", r"ws://\S+"))
        windows = open_screens(browser, link)
        start_s, count = time.monotonic(), max(round(minutes), FEWEST_SAMPLES)
        for index in range(1, count + 1):
            time.sleep(max(start_s + 60 * minutes * index / count - time.monotonic(), 0))
            sample = of_server(pid, folder / "plants") | of_browser(browser, windows)
            yield {"minute": (time.monotonic() - start_s) / 60} | sample


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--minutes", type=float, default=60)
    parser.add_argument("--speed", type=float, default=15, help="of the demo")
    given, samples = parser.parse_args(), list[dict[str, float]]()
    for sample in soak(given.minutes, given.speed):
        if not samples:
            print(*(f"{name:>13}" for name in sample))
        print(*(f"{value:13.1f}" for value in sample.values()), flush=True)
        samples.append(sample)
    warm, rows = samples[len(samples) // 4 :], []
    hours = [each.pop("minute") / 60 for each in warm]
    for name in warm[0]:
        values = [each[name] for each in warm]
        line = theilslopes(values, hours, 0.9)  # A plot fills and empties with each heat, which is no trend.
        growth = f"{line.slope:+.1f}", f"{line.low_slope:+.1f} to {line.high_slope:+.1f}"
        rows.append([name, f"{values[0]:.1f}", f"{values[-1]:.1f}", *(growth if len({*values}) > 1 else ("0", ""))])
    print(f"Simulated, at {given.speed:g} times real speed.")
    table(["", f"minute {60 * hours[0]:.0f}", f"minute {60 * hours[-1]:.0f}", "growth per hour", "90 % interval"], rows)


if __name__ == "__main__":
    main()
