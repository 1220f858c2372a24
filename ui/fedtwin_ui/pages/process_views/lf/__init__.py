"""The views of a ladle furnace that show its alloying: the Dashboard, and What-if with the operator's own doses."""

from typing import Final

from fedtwin.plant_config import PlantConfig
from fedtwin_twins.lf.unit_trajectory import DASHBOARD
from fedtwin_twins.messages import Message
from fedtwin_ui.pages.process_views.lf import dashboard, what_if
from fedtwin_ui.pages.unit_views import UnitView


def _has_grades_to_aim_at(config: PlantConfig) -> bool:
    return any(grade.min_pct or grade.aim_pct for grade in config.grades.values())


VIEWS: Final = (
    UnitView(DASHBOARD, Message("Dashboard"), dashboard.layout, draw=dashboard.draw, opens_first=_has_grades_to_aim_at),
    UnitView("what-if", Message("What-if"), what_if.layout, add_callbacks=what_if.add_callbacks),
)
