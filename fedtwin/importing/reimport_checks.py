"""Compare a source with what it gave in earlier imports, and refuse an import that looks like a mistake.

Importing a source again can remove stored events. The checks here stop that before anything is stored, where the
likely cause is a mistyped mapping or the wrong file. `fedtwin.store.import_claims` explains the terms.
"""

from collections.abc import Collection, Mapping
from typing import Final

from fedtwin.importing.staged_source import StagedSource, no_hashes
from fedtwin.plant_config import PlantConfig
from fedtwin.store.import_claims import concat_sorted
from fedtwin.store.import_transactions import FILES
from fedtwin.store.orphaned_events import ClaimLedger, Reread
from fedtwin_connectors.event_names import comparable_name
from fedtwin_connectors.source_settings import Source
from fedtwin_connectors.text_cells import Integers
from fedtwin_twins.errors import InputError

_MOST_DOUBLED: Final = 0.01
_MOST_CORRECTED: Final = 0.5, 10  # of the totals that have no time: a share, and a number that is always allowed


def doubled(ledger: ClaimLedger, own: StagedSource, given: Integers, replaces: bool) -> Integers:
    """Return the positions of events without a claim that the source gives with other values, if it `replaces` them.

    Otherwise return none, and raise `InputError` if there are many. Only the user knows where such events came from.
    """
    found = ledger.unclaimed(own.source, given, own.slots, replaces)
    if not replaces and len(found) > _MOST_DOUBLED * own.events:
        raise InputError(
            f"{own.source} gives other values for {len(found):,} events that an earlier fedtwin stored without noting "
            f"their source, and both would count. Nothing was stored. If its mapping or data were mended, run "
            f"`fedtwin import --replace {own.source}`, which removes those events"
        )
    return found if replaces else no_hashes()


def refuse_overwriting(ledger: ClaimLedger, name: str, source: Source, now: Reread) -> None:
    """Raise `InputError` if a source without times would overwrite most of its stored events.

    Where only its line number places a row, next month's file would pass for a correction of this month's.
    """
    if source.duration_min and source.time is None:
        lost, total = ledger.overwritten(name, now)
        if lost > max(_MOST_CORRECTED[0] * total, _MOST_CORRECTED[1]):
            raise InputError(
                f"{name} has other rows in the lines that gave {lost:,} stored events, and no times to tell them "
                f"apart. Nothing was stored. Add further heats to the old rows, or give the file a source of its own. "
                f"If the rows were corrected, run `fedtwin import --replace {name}`"
            )


def refuse_emptying(
    ledger: ClaimLedger, source: Source, own: StagedSource, now: Reread, given: Integers, config: PlantConfig
) -> None:
    """Raise `InputError` if a changed mapping would remove a signal that it still asks for.

    A mapping that asks for a signal and finds none is more likely mistyped than corrected.
    """
    if ledger.mappings.get(own.source, set()) <= {own.mapping}:
        return
    aliased = set(map(comparable_name, [*config.aliases, *source.aliases]))
    asked = {
        (
            comparable_name(each.kind),
            comparable_name(each.name) if isinstance(each.name, str) and not each.material else "",
        )
        for each in ([] if source.native else source.event_mappings())
        if isinstance(each.kind, str)
    }
    barren = {each for each in asked - own.signals - {(kind, "") for kind, _ in own.signals} if each[1] not in aliased}
    if own.events and not barren:
        return
    for (kind, name), count in ledger.signals(ledger.leftovers({own.source: now}, given)[0]).most_common():
        if not own.events or barren & {(kind, comparable_name(name)), (kind, "")}:
            raise InputError(
                f"{own.source} now gives no {kind} {name}, and {count:,} stored ones would be removed. Nothing was "
                f"stored. Check the mapping. If they are to go, take that event out of it, or run "
                f"`fedtwin import --replace {own.source}`, which also removes what the source no longer holds"
            )


def rereads(
    ledger: ClaimLedger,
    sources: Mapping[str, Source],
    intakes: Mapping[str, StagedSource],
    retired: set[str],
    heirs: list[StagedSource],
    replace: Collection[str],
    whole: bool,
) -> dict[str, Reread]:
    """Return what each source holds at present, by the name under which its claims are stored.

    A `retired` source, which plant.toml does not list, may have been renamed to one of the new sources (`heirs`).
    """

    def of(mapping: str, group: list[StagedSource], by_slot: bool, **flags: bool) -> Reread:
        def all_of(parts: list[Integers]) -> Integers:
            return parts[0] if len(parts) == 1 else concat_sorted(parts)

        fruitful, keys, slots = (
            all_of([getattr(own, name) for own in group]) for name in ("origins_with_events", "keys", "slots")
        )
        origins = concat_sorted([part for own in group for part in own.origins])
        return Reread(mapping, origins, fruitful, keys, slots if by_slot else no_hashes(), **flags)

    everything = list(intakes.values())
    if everything and everything[0].source == FILES:
        return {FILES: of(everything[0].mapping, everything, False)}
    reread = {name: of("", heirs, whole, replaces=name in replace) for name in retired}
    for name, own in intakes.items():
        source = sources[name]
        # Rows with other ids may share a slot, and a part of a source need not have them all.
        by_slot = whole and (ledger.mappings.get(name) != {own.mapping} or not source.keyed_by_id)
        flags = {"revises": source.revises, "wide": source.wide, "replaces": name in replace}
        reread[name] = of(own.mapping, [own], by_slot, **flags)
    return reread
