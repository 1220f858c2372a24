"""Tell which materials an advice on alloying is concerned with, for the shift report and the savings back-test."""

from collections.abc import Mapping
from typing import Any


def is_steered_by_advice(analysis_pct: dict[str, float], shown_advice: Mapping[str, Any]) -> bool:
    """Return whether a material's main component, iron aside, is one that the advice aims at.

    Aluminium that is added for deoxidation, for example, is no concern of the advice.
    """
    steered = {
        each["name"] for each in (*shown_advice["elements"], *shown_advice["slag"]) if each["min"] or each["aim"]
    }
    main_component = max(analysis_pct.keys() - {"Fe"}, key=analysis_pct.__getitem__, default="")
    return main_component in steered or (main_component == "CaO" and "basicity" in steered)
