"""Find and load the installed twins.

Built-in twins and plug-ins are found in the same way: each is an entry point of the group `fedtwin.twins`.
"""

from functools import cache
from importlib.metadata import entry_points
from typing import Final, cast

from fedtwin_twins.contract import Twin
from fedtwin_twins.errors import InputError

ENTRY_POINT_GROUP: Final = "fedtwin.twins"
# The process of each built-in twin. With it, the twins of one process are found without importing the others.
_PROCESS_OF_TWIN: Final = {"lf-chemistry": "lf", "lf-temperature": "lf"} | {
    name: name for name in ("ageing", "eaf", "quench", "recipe", "recrystallisation", "temper")
}


@cache
def twin_names() -> list[str]:
    """Return the sorted names of all installed twins, without importing them."""
    return sorted(entry_points(group=ENTRY_POINT_GROUP).names)


def load_twin(twin: str | Twin) -> Twin:
    """Return the installed twin of this name.

    A twin object is returned as it is, so that a new twin can be tried before it is installed.
    """
    return _load_entry_point(twin) if isinstance(twin, str) else twin


def twins_of(process: str) -> list[Twin]:
    """Return the twins for a process, such as "lf". Those that consult another twin come last."""
    names = [name for name in twin_names() if _PROCESS_OF_TWIN.get(name, process) == process]
    found = [twin for twin in map(load_twin, names) if twin.process == process]
    return sorted(found, key=lambda twin: hasattr(twin, "consults"))


@cache
def _load_entry_point(name: str) -> Twin:
    """Import the twin's entry point, and raise `InputError` if it is missing, ambiguous or broken."""
    if name not in twin_names():
        raise InputError(f"there is no twin {name!r}; installed are: {', '.join(twin_names())}")
    entry_point, *others = entry_points(group=ENTRY_POINT_GROUP, name=name)
    if conflicting := {other.value for other in others} - {entry_point.value}:
        raise InputError(
            f"the twin {name!r} is installed twice, as {entry_point.value} and {min(conflicting)}: remove one"
        )
    try:
        twin = entry_point.load()
    except Exception as error:
        raise InputError(
            f"the twin {name!r} ({entry_point.value}) does not load: {error!r}. Mend or uninstall it"
        ) from error
    if isinstance(twin, type) or getattr(twin, "name", None) != name:
        raise InputError(
            f"the entry point {name} = {entry_point.value!r} must name an object, no class, whose `name` is {name!r}"
        )
    return cast(Twin, twin)
