"""The installed twins, ours and plug-ins alike, found by entry point."""

from functools import cache
from importlib.metadata import entry_points
from typing import Final, cast

from fedtwin_twins.contract import Twin
from fedtwin_twins.errors import InputError

GROUP: Final = "fedtwin.twins"
# The process of each of our own twins, so that those of other processes need not be imported.
_SERVES: Final = {"lf-chemistry": "lf", "lf-temperature": "lf"} | {
    name: name for name in ("ageing", "eaf", "quench", "recipe", "recrystallisation", "temper")
}


@cache
def twin_names() -> list[str]:
    return sorted(entry_points(group=GROUP).names)


def load_twin(twin: str | Twin) -> Twin:
    """The twin of this name. A twin that is given stands for itself, so that it can be tried before it is installed."""
    return _installed(twin) if isinstance(twin, str) else twin


def twins_of(process: str) -> list[Twin]:
    """Those that consult another come after it."""
    names = [name for name in twin_names() if _SERVES.get(name, process) == process]
    found = [twin for twin in map(load_twin, names) if twin.process == process]
    return sorted(found, key=lambda twin: hasattr(twin, "consults"))


@cache
def _installed(name: str) -> Twin:
    if name not in twin_names():
        raise InputError(f"there is no twin {name!r}; installed are: {', '.join(twin_names())}")
    point, *others = entry_points(group=GROUP, name=name)
    if rivals := {other.value for other in others} - {point.value}:
        raise InputError(f"the twin {name!r} is installed twice, as {point.value} and {min(rivals)}: remove one")
    try:
        twin = point.load()
    except Exception as error:
        raise InputError(f"the twin {name!r} ({point.value}) does not load: {error!r}. Mend or uninstall it") from error
    if isinstance(twin, type) or getattr(twin, "name", None) != name:
        raise InputError(
            f"the entry point {name} = {point.value!r} must name an object, no class, whose `name` is {name!r}"
        )
    return cast(Twin, twin)
