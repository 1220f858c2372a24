import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.integrate import solve_ivp
from scipy.optimize import brentq
from scipy.special import j0, j1

from fedtwin_twins.errors import InputError
from fedtwin_twins.heat_treatment.conduction import (
    STEEL,
    Body,
    Medium,
    conduct,
    graded_times_s,
    heat_flows_w,
    medium_as_arrays,
    uniform_mesh,
)

DIFFUSIVITY = 28 / (7860 * 650)
SERIES = {  # the equation of the eigenvalues, and the centre's coefficient
    "plate": (lambda z, bi: z * np.sin(z) - bi * np.cos(z), lambda z: 4 * np.sin(z) / (2 * z + np.sin(2 * z))),
    "cylinder": (lambda z, bi: z * j1(z) - bi * j0(z), lambda z: 2 * j1(z) / (z * (j0(z) ** 2 + j1(z) ** 2))),
    "sphere": (
        lambda z, bi: (1 - bi) * np.sin(z) - z * np.cos(z),
        lambda z: 4 * (np.sin(z) - z * np.cos(z)) / (2 * z - np.sin(2 * z)),
    ),
}


def centre(shape, biot, fourier):
    times_s = np.array([0, *fourier]) * 0.05**2 / DIFFUSIVITY
    return conduct(Body.of(shape, 100, STEEL), Medium((biot * 28 / 0.05,)), times_s, 0, 800).core_c[1:] / 800


@pytest.mark.parametrize("biot", [0.1, 1, 20])
@pytest.mark.parametrize("shape", SERIES)
def test_the_centre_follows_the_analytic_series(shape, biot):
    equation, coefficient = SERIES[shape]
    grid = np.linspace(0.01, 40, 4000)
    roots = np.array(
        [brentq(equation, grid[i], grid[i + 1], biot) for i in np.flatnonzero(np.diff(equation(grid, biot) > 0))]
    )
    fourier = np.array([0.05, 0.2, 1, 3])
    assert centre(shape, biot, fourier) == pytest.approx(
        np.exp(-np.outer(fourier, roots**2)) @ coefficient(roots), abs=2e-3
    )


def test_the_textbook_values():
    assert [centre(shape, 1, [1])[0] for shape in ("plate", "cylinder")] == pytest.approx([0.534, 0.249], abs=1e-3)


@pytest.mark.parametrize(
    ("medium", "around_c", "start_c", "duration_s"),
    [
        (Medium((300, 2500, 400), (250, 500, 750)), (60, 60), 850, 300),
        (Medium((40,), emissivity=0.8), (300, 900), 20, 3600),
    ],
)
def test_boiling_radiation_and_a_ramp_agree_with_scipy(medium, around_c, start_c, duration_s):
    mesh, times_s = uniform_mesh(Body.of("cylinder", 60, STEEL)), np.linspace(0, duration_s, 7)

    def rate(time_s, nodes_c):
        flows = np.empty(21)
        heat_flows_w(
            mesh, medium_as_arrays(medium), nodes_c.copy(), np.interp(time_s, (0, duration_s), around_c), flows
        )
        return flows / mesh.capacity_j_per_k

    exact = solve_ivp(rate, (0, duration_s), np.full(21, float(start_c)), "LSODA", times_s, rtol=1e-7).y.T
    assert conduct(mesh, medium, times_s, np.linspace(*around_c, 7), start_c).nodes_c == pytest.approx(exact, abs=0.5)


@settings(max_examples=40, deadline=None, derandomize=True)
@given(st.floats(0.5, 2000), st.floats(0, 2), st.floats(1, 50_000), st.floats(1, 1e6))
def test_a_cooling_part_stays_between_its_start_and_its_surroundings(size_mm, power, h, duration_s):
    part = conduct(
        Body(size_mm, power, STEEL), Medium((h,), emissivity=0.8), graded_times_s(duration_s, 1, 12), 20, 900
    )
    assert part.nodes_c.min() > 19.5 and part.nodes_c.max() < 900.5
    assert (part.surface_c <= part.core_c + 0.5).all() and (np.diff(part.mean_c) < 0.5).all()


def test_a_cube_has_its_own_mass_behind_its_surface():
    assert Body.block((100, 100, 100), STEEL).kg_per_m2 == pytest.approx(7.86 / 0.06)


@pytest.mark.parametrize(("times_s", "around_c"), [([0, 2, 1], 20), ([0, 1], np.nan)])
def test_nonsense_is_refused(times_s, around_c):
    with pytest.raises(InputError, match="times in order"):
        conduct(Body.of("plate", 10, STEEL), Medium((10,)), times_s, around_c)
