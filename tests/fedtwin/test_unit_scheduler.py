"""One slow or failing unit does not hold up the others."""

from dataclasses import dataclass, field
from threading import Event

import pytest

from fedtwin.server.unit_scheduler import UnitScheduler
from tests.support.servers import PATIENCE_S, until


@dataclass
class Updater:
    unit: str
    may_finish: Event | None = None
    error: Exception | None = None
    updates: list[bool] = field(default_factory=list)

    def is_due(self, news):
        return news

    def update_if_due(self, news):
        self.updates.append(news)
        assert self.may_finish is None or self.may_finish.wait(PATIENCE_S)
        if self.error:
            raise self.error


def test_the_others_go_on_while_a_unit_is_busy_and_its_news_wait_for_it():
    slow, quick = updaters = Updater("EAF", Event()), Updater("LF")
    scheduler = UnitScheduler(["EAF", "LF"])
    until(lambda: scheduler.go_round(updaters, {"EAF", "LF"}) or (len(quick.updates) >= 5 and slow.updates))
    assert len(slow.updates) == 1 and not scheduler.has_been_round()
    assert scheduler.up_to_date_s() == scheduler.up_to_date_s()  # It stands still, so the health check notices.

    slow.may_finish.set()
    until(lambda: scheduler.go_round(updaters, ()) or len(slow.updates) == 2)
    scheduler.wait()
    scheduler.go_round(updaters, ())
    assert len(slow.updates) == 2 and scheduler.has_been_round()


def test_a_failure_is_raised_until_that_unit_has_been_updated_again():
    failing, other = updaters = Updater("EAF", error=OSError("the disk is full")), Updater("LF")
    scheduler = UnitScheduler(["EAF", "LF"])
    with pytest.raises(OSError, match="disk"):
        until(lambda: scheduler.go_round(updaters, {"EAF", "LF"}))
    scheduler.wait()
    assert other.updates
    failing.error = None
    with pytest.raises(OSError, match="disk"):
        scheduler.go_round([other], ())
    failing.is_due = lambda _: True

    def has_recovered():
        try:
            scheduler.go_round(updaters, ())
        except OSError:
            return False
        return True

    until(has_recovered)
