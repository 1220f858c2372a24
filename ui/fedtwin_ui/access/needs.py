"""What a route or a callback asks of its caller. One that states nothing is refused to everybody.

Each of these is a decorator, which goes directly above the function. It lets in whoever has the right on any unit. The
unit at hand is checked where it is looked up: in `fedtwin_ui.api.asking` and `fedtwin_ui.pages.forms`.
"""

from dataclasses import dataclass
from typing import Any, Final, TypeVar

from fedtwin.access.acting import Actor
from fedtwin.access.roles import Right

_T = TypeVar("_T")


@dataclass(frozen=True)
class Need:
    right: Right | None = None
    whole_plant: bool = False
    account: bool = True

    def __call__(self, marked: _T) -> _T:
        vars(marked)["need"] = self
        return marked

    @property
    def most_bytes(self) -> int:
        """Of a request's body. Operators upload micrographs, and whoever needs no role sends only forms."""
        return {None: 10_000, Right.OPERATE: 600_000_000}.get(self.right, 2_000_000)

    def status(self, who: Actor) -> int:
        """Of a refusal. A sender tries again after 503, and would drop its events after 403."""
        return 401 if not who.name else 503 if self.right and who.using(self.right).suspended else 403

    def lack(self, who: Actor) -> str:
        """Why they are refused, or else nothing."""
        if self.account and not who.name:
            return "sign in, or send a token in the header Authorization: Bearer"
        if self.right is None or (units := (who := who.using(self.right)).units) is None:
            return ""
        return who.lacking("the whole plant") if self.whole_plant else "" if units else who.lacking()


def need_of(marked: Any) -> Need | None:
    return getattr(marked, "need", None)


public: Final = Need(account=False)
signed_in: Final = Need()
reads: Final = Need(Right.READ)
reads_all: Final = Need(Right.READ, whole_plant=True)
operates: Final = Need(Right.OPERATE)
develops: Final = Need(Right.DEVELOP)
develops_all: Final = Need(Right.DEVELOP, whole_plant=True)
audits: Final = Need(Right.ADMINISTER)
administers: Final = Need(Right.ADMINISTER, whole_plant=True)
