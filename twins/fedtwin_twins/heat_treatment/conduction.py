"""Heat conduction in one dimension: the one solver of every heat-treatment twin.

Finite volumes around nodes that run from the core to the surface, stepped by a two-stage Rosenbrock method. It is
L-stable and of second order, and needs one tridiagonal factorisation a step.
"""

from dataclasses import dataclass, replace
from functools import lru_cache
from typing import Final, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from fedtwin_twins.compilation import compiled
from fedtwin_twins.contract import Floats
from fedtwin_twins.errors import InputError

KELVIN: Final = 273.15
ROOM_C: Final = 20.0
SHAPES: Final = {"plate": 0.0, "cylinder": 1.0, "sphere": 2.0}  # the power of the radius in the area
_STEFAN_BOLTZMANN: Final = 5.67e-8
_GAMMA: Final = 1 - 0.5**0.5
_SHORTEST_STEP_S: Final = 1e-6


@dataclass(frozen=True)
class Metal:
    density_kg_per_m3: float
    heat_capacity_j_per_kg_k: float
    conductivity_w_per_m_k: float


STEEL: Final = Metal(7860.0, 650.0, 28.0)
ALUMINIUM: Final = Metal(2680.0, 960.0, 160.0)


@dataclass(frozen=True)
class Medium:
    """How the surroundings take or give heat. With several `surface_c`, the coefficient is linear between them."""

    h_w_per_m2_k: tuple[float, ...]
    surface_c: tuple[float, ...] = (0.0,)
    emissivity: float = 0.0

    def scaled(self, factor: float) -> "Medium":
        """With more or less agitation, or with only this share of the surface exposed."""
        return replace(
            self, h_w_per_m2_k=tuple(factor * h for h in self.h_w_per_m2_k), emissivity=factor * self.emissivity
        )


@dataclass(frozen=True)
class Body:
    """`size_mm` is the thickness or diameter. A `power` between those of `SHAPES` stands for a shape between them."""

    size_mm: float
    power: float
    metal: Metal

    @classmethod
    def of(cls, shape: str, size_mm: float, metal: Metal) -> "Body":
        if shape not in SHAPES:
            raise InputError(f"there is no shape {shape!r}; choose from: {', '.join(SHAPES)}")
        return cls(size_mm, SHAPES[shape], metal)

    @classmethod
    def block(cls, sides_mm: tuple[float, float, float], metal: Metal) -> "Body":
        """The body with the block's least thickness and its ratio of surface to volume."""
        return cls(min(sides_mm), sum(min(sides_mm) / side for side in sides_mm) - 1, metal)

    @property
    def kg_per_m2(self) -> float:
        """The mass behind each square metre of surface."""
        return self.metal.density_kg_per_m3 * self.size_mm / 2000 / (self.power + 1)


class Mesh(NamedTuple):
    """Per square metre of surface, which is at the last node."""

    position_mm: Floats  # from the core
    capacity_j_per_k: Floats
    conductance_w_per_k: Floats  # between each node and the next
    side_w_per_k: Floats  # a rod that is cooled at its end also loses heat through its side
    side_w_per_k4: Floats


@dataclass(frozen=True)
class Temperatures:
    times_s: Floats
    nodes_c: Floats  # a row for each time, from the core to the surface
    mesh: Mesh

    @property
    def core_c(self) -> Floats:
        return self.nodes_c[:, 0]

    @property
    def surface_c(self) -> Floats:
        return self.nodes_c[:, -1]

    @property
    def mean_c(self) -> Floats:
        return np.asarray(self.nodes_c @ self.mesh.capacity_j_per_k / self.mesh.capacity_j_per_k.sum())


def mesh_at(position_mm: Floats, power: float, metal: Metal) -> Mesh:
    """A mesh with these nodes, of which the first is at 0."""
    radius_m, share = position_mm[-1] / 1000, position_mm / position_mm[-1]
    faces = np.concatenate([[0.0], (share[1:] + share[:-1]) / 2, [1.0]])
    volume_m3 = radius_m * np.diff(faces ** (power + 1)) / (power + 1)
    capacity = volume_m3 * metal.density_kg_per_m3 * metal.heat_capacity_j_per_kg_k
    conductance = metal.conductivity_w_per_m_k * faces[1:-1] ** power / (radius_m * np.diff(share))
    return Mesh(position_mm, capacity, conductance, np.zeros(len(share)), np.zeros(len(share)))


@lru_cache(maxsize=256)
def mesh_of(body: Body, nodes: int = 21) -> Mesh:
    return mesh_at(np.linspace(0, body.size_mm / 2, nodes), body.power, body.metal)


def rod(position_mm: Floats, diameter_mm: float, metal: Metal, air: Medium) -> Mesh:
    """A rod whose end is the surface, and whose side is in air at the surroundings' temperature."""
    mesh = mesh_at(position_mm, 0.0, metal)
    side_m2 = mesh.capacity_j_per_k / (metal.density_kg_per_m3 * metal.heat_capacity_j_per_kg_k) * 4000 / diameter_mm
    return mesh._replace(
        side_w_per_k=side_m2 * air.h_w_per_m2_k[0], side_w_per_k4=side_m2 * air.emissivity * _STEFAN_BOLTZMANN
    )


def graded_s(duration_s: float, first_s: float, count: int) -> Floats:
    """Times from 0 whose steps start small and grow in proportion, as a quench or a cold charge needs."""
    return np.asarray(first_s * np.expm1(np.linspace(0, np.log1p(duration_s / first_s), count)))


def surface_of(medium: Medium) -> tuple[Floats, Floats, float]:
    """A medium as the compiled functions take it."""
    return np.array(medium.surface_c, float), np.array(medium.h_w_per_m2_k, float), float(medium.emissivity)


def conduct(
    body: Body | Mesh,
    medium: Medium,
    times_s: ArrayLike,
    surroundings_c: ArrayLike,
    start_c: ArrayLike = ROOM_C,
    tolerance_k: float = 0.5,
) -> Temperatures:
    """The temperatures at `times_s`, between which the surroundings' are linear. A time given twice makes a jump.

    `start_c` is one number, or the last row of the stage before. Steps are divided until a first-order method would
    err by `tolerance_k` in each; the error of the result is far smaller.
    """
    mesh = mesh_of(body) if isinstance(body, Body) else body
    times = np.array(times_s, float)
    around, start = np.empty(len(times)), np.empty(len(mesh.position_mm))
    around[:], start[:] = surroundings_c, start_c
    nodes_c = march(mesh, surface_of(medium), times, around, start, tolerance_k)
    if not np.isfinite(nodes_c[-1, 0]):
        raise InputError("conduction needs a positive size, finite temperatures, and times in order")
    return Temperatures(times, nodes_c, mesh)


@compiled(error_model="numpy")
def _coefficient(surface: tuple[Floats, Floats, float], surface_c: float) -> float:
    at_c, h, _ = surface
    if surface_c <= at_c[0]:
        return float(h[0])
    for i in range(1, len(h)):
        if surface_c < at_c[i]:
            return float(h[i - 1] + (h[i] - h[i - 1]) * (surface_c - at_c[i - 1]) / (at_c[i] - at_c[i - 1]))
    return float(h[-1])


@compiled(error_model="numpy")
def heat_flows_w(
    mesh: Mesh, surface: tuple[Floats, Floats, float], nodes_c: Floats, surroundings_c: float, into: Floats
) -> None:
    """Write the heat that flows into each node. Over `mesh.capacity_j_per_k` it is the rate of warming."""
    around_k4, last, inwards = (surroundings_c + KELVIN) ** 4, len(nodes_c) - 1, 0.0
    for i in range(last + 1):
        colder_k, colder_k4 = surroundings_c - nodes_c[i], around_k4 - (nodes_c[i] + KELVIN) ** 4
        if i < last:
            from_outside = mesh.conductance_w_per_k[i] * (nodes_c[i + 1] - nodes_c[i])
        else:
            from_outside = _coefficient(surface, nodes_c[i]) * colder_k + surface[2] * _STEFAN_BOLTZMANN * colder_k4
        into[i] = from_outside - inwards + mesh.side_w_per_k[i] * colder_k + mesh.side_w_per_k4[i] * colder_k4
        inwards = from_outside


@compiled(error_model="numpy", fastmath={"contract"})
def _solve(conductance: Floats, pivots: Floats, values: Floats) -> None:
    """Each node waits for the one before, so that wait is kept to one fused multiplication and addition."""
    values[0] = carried = values[0] * pivots[0]
    for i in range(1, len(values)):
        values[i] = carried = conductance[i - 1] * pivots[i] * carried + values[i] * pivots[i]
    for i in range(len(values) - 2, -1, -1):
        values[i] = carried = conductance[i] * pivots[i] * carried + values[i]


@compiled(error_model="numpy")
def march(
    mesh: Mesh, surface: tuple[Floats, Floats, float], times_s: Floats, around_c: Floats, now: Floats, tolerance: float
) -> Floats:
    """`conduct` for compiled callers. `now` is the start, and is left at the end. Bad input gives NaN."""
    count, capacity, conductance = len(now), mesh.capacity_j_per_k, mesh.conductance_w_per_k
    found = np.full((len(times_s), count), np.nan)
    pivots, first, second, trial = np.empty(count), np.empty(count), np.empty(count), np.empty(count)
    wanted_s = np.inf
    for row in range(len(times_s)):
        span_s = left_s = times_s[row] - times_s[max(row - 1, 0)]
        if not span_s >= 0:
            return found
        while left_s > 0:
            step_s = left_s / max(np.ceil(left_s / wanted_s), 1.0)
            ramp = (around_c[row] - around_c[row - 1]) / span_s
            before_c, inverse = around_c[row] - ramp * left_s, 1 / (_GAMMA * step_s)
            # The method keeps its order with any Jacobian, so the slope of the boiling curve is left out of it.
            film = _coefficient(surface, now[-1])
            glow = 4 * surface[2] * _STEFAN_BOLTZMANN
            inner = pivot = 0.0
            for i in range(count):
                outer = conductance[i] if i < count - 1 else film + glow * (now[i] + KELVIN) ** 3
                pivots[i] = pivot = 1 / (
                    capacity[i] * inverse + outer + inner + mesh.side_w_per_k[i] - inner**2 * pivot
                )
                inner = outer
            drift = _GAMMA * step_s * ramp * (film + glow * (before_c + KELVIN) ** 3)
            heat_flows_w(mesh, surface, now, before_c, first)
            first[-1] += drift
            _solve(conductance, pivots, first)
            for i in range(count):
                trial[i] = now[i] + first[i] / _GAMMA
            heat_flows_w(mesh, surface, trial, before_c + ramp * step_s, second)
            second[-1] -= drift
            for i in range(count):
                second[i] -= 2 * capacity[i] * inverse * first[i]
            _solve(conductance, pivots, second)
            error = 1e-12
            for i in range(count):
                error = max(error, abs(first[i] + second[i]) / (2 * _GAMMA * tolerance))
            if not np.isfinite(second[0]) or wanted_s < _SHORTEST_STEP_S:
                return found
            if error <= 1:
                for i in range(count):
                    now[i] += (3 * first[i] + second[i]) / (2 * _GAMMA)
                left_s -= step_s
            if error > 1 or step_s > wanted_s / 2:
                wanted_s = step_s * min(max(0.9 / np.sqrt(error), 0.1), 4.0)
        for i in range(count):
            found[row, i] = now[i]
    return found
