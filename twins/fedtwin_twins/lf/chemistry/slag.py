"""The slag's CaO, SiO2 and MgO: its last sample, and what has joined it since."""

from typing import Final

import numpy as np

from fedtwin_twins.contract import Floats
from fedtwin_twins.lf.chemistry.outlook import Forecast, Outlook
from fedtwin_twins.lf.chemistry.parameters import ELEMENTS
from fedtwin_twins.lf.log import ADDITION, SLAG, SPECIES_NAMES
from fedtwin_twins.lf.windows import or_zero

NAMES: Final = ("CaO", "SiO2", "MgO")
_COLUMNS: Final = [SPECIES_NAMES.index(name) for name in NAMES]
_OXIDES: Final = [index for index, name in enumerate(SPECIES_NAMES) if len(name) > 2]
_SILICON, _ALUMINIUM = SPECIES_NAMES.index("Si"), SPECIES_NAMES.index("Al")
_SIO2_PER_SI, _AL2O3_PER_AL = 2.139, 1.889


def brought(outlook: Outlook, forecast: Forecast) -> Floats:
    """For a kg of each material, the kg of `NAMES` and of all slag. What the steel does not recover is oxidised."""
    analyses, lost = or_zero(outlook.analyses), np.maximum(1 - outlook.recoveries(forecast), 0)
    silica = _SIO2_PER_SI * analyses[:, _SILICON] * lost[ELEMENTS.index("Si")]
    alumina = _AL2O3_PER_AL * analyses[:, _ALUMINIUM] * lost[ELEMENTS.index("Al")]
    lime, sand, magnesia = analyses[:, _COLUMNS].T
    return np.array([lime, sand + silica, magnesia, analyses[:, _OXIDES].sum(axis=1) + silica + alumina])


def slag_kg(outlook: Outlook, forecast: Forecast, per_kg: Floats) -> Floats:
    """The kg of `NAMES` and of all slag now. One that is in no sample, and not in the unit's usual slag, is NaN."""
    rows, unit = outlook.log.rows, outlook.plant.units[outlook.log.heats.unit[0]]
    sampled = np.flatnonzero((rows.role == SLAG) & ~rows.upstream)
    added = np.flatnonzero((rows.role == ADDITION) & ~rows.upstream)
    arrived_kg = unit.slag_kg_per_t * forecast.inputs["mass_t"][0]
    # The mass that arrived is the unit's usual one, and each sample tells of the slag as it then was.
    each_kg = per_kg[:, rows.material[added]] * rows.value[added]
    spans_ms = np.maximum(rows.end_ms - rows.time_ms, 1)[added]
    found = []
    for place, name in enumerate(NAMES):
        content_pct, since = unit.slag_pct.get(name, np.nan), np.ones(len(added))
        if len(read := sampled[rows.species[sampled] == _COLUMNS[place]]):
            content_pct = rows.value[read[-1]]
            since = np.clip((rows.time_ms[added] + spans_ms - rows.time_ms[read[-1]]) / spans_ms, 0, 1)
        found.append(content_pct / 100 * (arrived_kg + each_kg[-1] @ (1 - since)) + each_kg[place] @ since)
    return np.maximum([*found, arrived_kg + each_kg[-1].sum()], 1e-6)


def qualities(masses_kg: Floats) -> dict[str, float]:
    """Those of the basicity and the MgO content that are known."""
    lime, silica, magnesia, total = masses_kg.tolist()
    found = {"basicity": lime / silica, "MgO": 100 * magnesia / total}
    return {name: value for name, value in found.items() if np.isfinite(value)}
