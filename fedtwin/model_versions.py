"""A plant's model versions: storing them, the one in use, promoting and rolling back."""

from dataclasses import asdict, dataclass, field, replace
from functools import cache
from pathlib import Path
from typing import Any, Final

from sqlalchemy import ColumnElement, Connection, func, insert, select, update

from fedtwin.access.trail import note
from fedtwin.clock import utc_text, wall_ms
from fedtwin.plant import Plant, open_plant
from fedtwin.store.database import transaction
from fedtwin.store.schema import models as table
from fedtwin.store.schema import states
from fedtwin_twins.contract import Arrays, Model, Twin
from fedtwin_twins.errors import InputError
from fedtwin_twins.events import MINUTE_MS, concat_events
from fedtwin_twins.heats import Heats, gather_heats
from fedtwin_twins.model_file import dump_model, load_model

PRIORS: Final = "priors"
_SHARED: Final = "shared/"  # begins the stored names of the arrays that a model was adapted from
_ROLLED_BACK: Final = 0  # in place of the time of promotion
_RESTART_MS: Final = 15 * MINUTE_MS  # a screen that has stood still for longer is no longer served


@dataclass(frozen=True)
class Provenance:
    """What a version rests on, and how it did at the gate."""

    heats: int = 0
    first_ms: int | None = None
    last_ms: int | None = None
    digest: str = ""  # of the examples
    simulated: bool = False  # some of the data were
    mae: float | None = None
    verdict: str = ""
    heat_errors: list[float] = field(default_factory=list)  # summed, on each heat that the gate judged
    alone_mae: float | None = None  # of a refit on this plant alone, beside a federated version
    since_ms: int | None = None  # the drift that its heats begin at


@dataclass(frozen=True)
class Version:
    label: str
    origin: str  # "priors", "local", "federated", "refitted" or "refitted after drift"
    model: Model
    provenance: Provenance
    shared: Arrays = field(default_factory=dict)  # what it was adapted from, if it was


@dataclass(frozen=True)
class ModelEntry:
    version: str
    twin: str
    origin: str
    in_use: bool
    created: str
    heats: int
    first_heat: str | None
    last_heat: str | None
    gate_mae: float | None
    verdict: str
    simulated: bool
    alone_mae: float | None = None


def in_use(plant: Plant, twin: Twin, unit: str = "", heat: str = "") -> Version:
    """For a heat that is running on its unit's screen, that is the fitted version which the screen shows."""
    version = _in_use(plant, twin, unit, heat)
    consulted = {other.name: _in_use(plant, other, unit, heat).model for other in getattr(twin, "consults", ())}
    return replace(version, model=replace(version.model, consulted=consulted))


@cache
def _no_heats() -> Heats:
    return gather_heats(concat_events([]), [], 0)


def _in_use(plant: Plant, twin: Twin, unit: str, heat: str) -> Version:
    screen = select(states.c.body).filter_by(unit=unit, twin=twin.name)
    with plant.store.engine.connect() as connection:
        shown = connection.scalar(screen.where(states.c.written_ms > wall_ms() - _RESTART_MS)) if heat else None
        wanted: ColumnElement[bool] = table.c.in_use
        if shown and (shown["heat"], shown["status"]) == (heat, "running") and shown["model"] != PRIORS:
            wanted = table.c.id == int(shown["model"][1:])
        row = connection.execute(select(table).where(table.c.twin == twin.name, wanted)).first()
    if row is None:
        nothing = twin.prepare(_no_heats(), plant.config)
        return Version(PRIORS, PRIORS, twin.fit(nothing, 0), Provenance())
    model = load_model(twin, row.description["model"], row.weights)
    shared = {name.removeprefix(_SHARED): it for name, it in model.arrays.items() if name.startswith(_SHARED)}
    model = replace(model, arrays={name: it for name, it in model.arrays.items() if not name.startswith(_SHARED)})
    return Version(f"v{row.id}", row.origin, model, Provenance(**row.description["provenance"]), shared)


def standing(plant: Plant, twin: Twin) -> tuple[str, bool]:
    """The version in use, and whether a person went back to it: nobody else puts an older one over a newer one."""
    query = select(table.c.id, table.c.in_use).where(table.c.twin == twin.name, table.c.promoted_ms.is_not(None))
    with plant.store.engine.connect() as connection:
        ever_used = connection.execute(query.order_by(table.c.id)).all()
    label = next((f"v{row.id}" for row in ever_used if row.in_use), PRIORS)
    return label, bool(ever_used) and not ever_used[-1].in_use


def tried_until_ms(plant: Plant, twin: Twin) -> int | None:
    """The last reading that the newest version was fitted to, whether or not it is in use."""
    query = select(table.c.description).where(table.c.twin == twin.name).order_by(table.c.id.desc()).limit(1)
    with plant.store.engine.connect() as connection:
        newest = connection.scalar(query)
    return Provenance(**newest["provenance"]).last_ms if newest else None


def fitted_before(plant: Plant, twin: Twin, digest: str) -> tuple[str, Provenance] | None:
    """The local version that was fitted to exactly these examples, if there is one."""
    query = select(table.c.id, table.c.description).where(table.c.twin == twin.name, table.c.origin == "local")
    with plant.store.engine.connect() as connection:
        found = [(f"v{number}", Provenance(**body["provenance"])) for number, body in connection.execute(query)]
    return next((pair for pair in found if pair[1].digest == digest), None)


def store_version(
    plant: Plant,
    twin: Twin,
    origin: str,
    model: Model,
    provenance: Provenance,
    adopt: bool,
    shared: Arrays | None = None,
) -> str:
    arrays = model.arrays | {_SHARED + name: array for name, array in (shared or {}).items()}
    described, weights = dump_model(twin, replace(model, arrays=arrays))
    description = {"model": described, "provenance": asdict(provenance)}
    row = {"twin": twin.name, "origin": origin, "description": description, "weights": weights}
    with transaction(plant.store.engine, write=True) as connection:
        added = insert(table).values(row | {"created_ms": wall_ms(), "in_use": False}).returning(table.c.id)
        number = connection.execute(added).scalar_one()
        if adopt:
            _promote(connection, twin.name, number, f"{origin}. {provenance.verdict}".strip())
    return f"v{number}"


def models(directory: str | Path = ".", *, promote: str | None = None, rollback: str | None = None) -> list[ModelEntry]:
    """All versions, after putting the version `promote` in use, or the twin `rollback` back on its one before."""
    if promote and rollback:
        raise InputError("either promote a version or roll a twin back, not both")
    with open_plant(directory) as plant:
        return versions(plant, promote, rollback)


def versions(plant: Plant, promote: str | None = None, rollback: str | None = None) -> list[ModelEntry]:
    with transaction(plant.store.engine, write=bool(promote or rollback)) as connection:
        query = select(*(column for column in table.c if column.name != "weights")).order_by(table.c.id)
        rows = connection.execute(query).all()
        if promote:
            chosen = [row for row in rows if promote.lower().removeprefix("v") == str(row.id)]
            if not chosen:
                raise InputError(f"there is no version {promote!r}; `fedtwin models` lists them")
            _promote(connection, chosen[0].twin, chosen[0].id, "chosen by hand")
        if rollback:
            _roll_back(connection, rollback, [row for row in rows if row.twin == rollback and row.promoted_ms])
        return [_entry(row) for row in connection.execute(query)]


def _promote(connection: Connection, twin: str, number: int, why: str) -> None:
    # Strictly later than any promotion before, even if the clock was set back: rollback follows this order.
    latest_ms = connection.execute(select(func.max(table.c.promoted_ms))).scalar() or 0
    connection.execute(update(table).where(table.c.twin == twin).values(in_use=table.c.id == number))
    connection.execute(update(table).where(table.c.id == number).values(promoted_ms=max(wall_ms(), latest_ms + 1)))
    note(connection, "promotion", f"Put v{number} of {twin} in use: {why}")


def _roll_back(connection: Connection, twin: str, promoted: list[Any]) -> None:
    if not promoted:
        raise InputError(f"no fitted model of {twin!r} is in use, so there is nothing to roll back")
    *earlier, current = sorted(promoted, key=lambda row: row.promoted_ms)
    connection.execute(update(table).where(table.c.id == current.id).values(in_use=False, promoted_ms=_ROLLED_BACK))
    if earlier:
        connection.execute(update(table).where(table.c.id == earlier[-1].id).values(in_use=True))
    note(
        connection,
        "rollback",
        f"Rolled {twin} back from v{current.id} to {f'v{earlier[-1].id}' if earlier else PRIORS}",
    )


def _entry(row: Any) -> ModelEntry:
    rests_on = Provenance(**row.description["provenance"])
    first, last = (None if ms is None else utc_text(ms) for ms in (rests_on.first_ms, rests_on.last_ms))
    return ModelEntry(
        version=f"v{row.id}",
        twin=row.twin,
        origin=row.origin,
        in_use=row.in_use,
        created=utc_text(row.created_ms),
        heats=rests_on.heats,
        first_heat=first,
        last_heat=last,
        gate_mae=rests_on.mae,
        verdict=rests_on.verdict,
        simulated=rests_on.simulated,
        alone_mae=rests_on.alone_mae,
    )
