"""Turn a heat-treatment twin's results into the unit's advice, and into the tiles and the plot of its screen.

The soak is the time for which the part is held at temperature.
"""

from bisect import bisect_right
from typing import TYPE_CHECKING, Final, assert_never, cast

from fedtwin_twins.advice import Advice, Urgency
from fedtwin_twins.messages import Message
from fedtwin_twins.plot_data import Curve
from fedtwin_twins.tiles import calculated_tile, quantity
from fedtwin_twins.trajectory import ADVICE_VIEW, NO_VALUE, Lane, Level, Panel, SideCurve, Tile, Trajectory
from fedtwin_twins.twin_results import UnitResults

if TYPE_CHECKING:
    from fedtwin_twins.heat_treatment.batch_twin import BatchAdvice, BatchState, ExpectedResult
    from fedtwin_twins.heat_treatment.soak_tracking import SoakProgress, Status

_MOST_TILES: Final = 4


def unit_advice(results: UnitResults) -> Advice:
    """Return the advice on a running batch."""
    own = cast("BatchAdvice", results.first.advice)
    if own.soak_status is None:
        hint = Message(
            "To follow the soak, send the part's size, the set point, the time, and the furnace's temperature."
        )
        return Advice("no_soak", "info", own.headline, reasons=(hint,))
    return Advice(own.soak_status, _urgency(own.soak_status), own.headline, ready_ms=own.soak_done_ms)


def _urgency(status: "Status") -> Urgency:
    match status:
        case "heating" | "soaking":
            return "info"
        case "done":
            return "act"
        case "trouble":
            return "warn"
        case "out":
            return "idle"
    assert_never(status)


def trajectory(results: UnitResults) -> Trajectory:
    """Return the core's temperature, the end of the soak and the expected results, above a plot of the soak."""
    state = cast("BatchState", results.first.state)
    tiles = [*(_soak_tiles(state.soak, results) if state.soak else ()), *map(_expected_tile, state.advice.expected)]
    lanes = (_soak_lane(state.soak),) if state.soak else ()
    return Trajectory({ADVICE_VIEW.name: Panel(tuple(tiles[:_MOST_TILES]), lanes)})


def _soak_tiles(soak: "SoakProgress", results: UnitResults) -> tuple[Tile, Tile]:
    set_point = Message("set point {set_point_c:g} °C", set_point_c=soak.set_point_c)
    done = NO_VALUE if soak.done_ms is None else Message.verbatim(results.clock_time(soak.done_ms))
    soaked = Message("{soaked:.0f} of {planned:.0f} min soaked", soaked=soak.soaked_min, planned=soak.soak_min)
    return (
        Tile(Message("Core, calculated"), "calculated", quantity(soak.core_c, "°C", ".0f"), (set_point,)),
        Tile(Message("Soak done at"), "calculated", done, (soaked,)),
    )


def _expected_tile(result: "ExpectedResult") -> Tile:
    """Return the tile of one expected result, such as the hardness. A name with a unit ends in that unit."""
    name = (result.unit and result.name.rpartition("_")[0].replace("_", " ").capitalize()) or result.name
    title = Message("{result}, expected", result=name)
    return calculated_tile(title, result.value, result.low, result.high, result.unit, "g")


def _soak_lane(soak: "SoakProgress") -> Lane:
    """Return the core's, the surface's and the furnace's temperatures so far, and as forecast at the set point."""
    now = max(bisect_right(soak.times_ms, soak.as_of_ms) - 1, 0)

    def past_and_ahead(values_c: list[float]) -> tuple[Curve, Curve]:
        return Curve(soak.times_ms[: now + 1], values_c[: now + 1]), Curve(soak.times_ms[now:], values_c[now:])

    return Lane(
        Message("Temperature"),
        *past_and_ahead(soak.core_course_c),
        unit="°C",
        curve_name=Message("Core, calculated"),
        side_curves=(
            SideCurve(Message("Furnace, measured"), *past_and_ahead(soak.furnace_course_c), measured=True),
            SideCurve(Message("Surface, calculated"), *past_and_ahead(soak.surface_course_c), measured=False),
        ),
        levels=(Level(soak.set_point_c),),
    )
