"""The advice in closed loop, on SIMULATED plants, beside an operator's rule of thumb: python -m benchmarks.lf_advice

It shows that the advice is consistent with physics other than the twin's own. It says nothing of real accuracy.
"""

from functools import partial

import numpy as np

from benchmarks.real_heats import prepare
from fedtwin.simulator import SHOPS, Dosing, ladle_history, rule_of_thumb
from fedtwin_twins.lf.temperature.twin import TWIN
from fedtwin_ui.cli.printing import table
from tests.support.ladle_closed_loop import HEATS, NOW_MS, advised_kwh, description, misses_k


def main() -> None:
    rows = []
    for shop in SHOPS:
        examples = prepare(ladle_history(shop, NOW_MS), description(shop))
        ways: dict[str, Dosing] = {
            "rule of thumb": rule_of_thumb,
            "advice from the priors": partial(advised_kwh, TWIN.fit(examples.without(examples.groups), 0)),
            "advice after a fit": partial(advised_kwh, TWIN.fit(examples, 0)),
        }
        for name, dosing in ways.items():
            miss_k = misses_k(shop, dosing)
            rows.append([shop.name, name, np.abs(miss_k).mean(), miss_k.mean(), f"{np.mean(np.abs(miss_k) <= 5):.0%}"])
    print(f"Simulated: the true bath against its aim, over {HEATS} heats")
    table(["plant", "dosing", "MAE, K", "bias, K", "within 5 K"], rows)


if __name__ == "__main__":
    main()
