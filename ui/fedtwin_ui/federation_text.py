"""Federation runs and a plant's replies as sentences and table rows, for both the commands and the pages.

A run federates one twin in several rounds. In each round the coordinator sends out the shared model, and each plant
sends back a reply. The last round only hands the result to the plants, so it has no weights.
"""

from __future__ import annotations

from collections import Counter
from typing import TYPE_CHECKING, Final

if TYPE_CHECKING:
    from fedtwin.sharing.sent_replies import SentReply
    from fedtwin_federation.run_checkpoints import FederationRun

SENT_HEADER: Final = ("number", "time", "to", "twin", "step", "heats", "numbers", "remark")


def run_title(run: FederationRun) -> str:
    """Return one sentence that names the run and says whether it is finished, stopped or under way."""
    state = "finished" if run.finished else f"stopped: {run.stopped}" if run.stopped else f"next is {run.next_step}"
    terms = f"{run.twin} by {run.strategy}{', masked' * run.masked}{', on simulated data' * run.simulated}"
    if run.repeats_heats:
        terms += ", on the heats of an earlier run until three plants have new ones"
    return f"Run {run.number}, {terms}, from {run.started}: {state}."


def plants_in(run: FederationRun) -> list[str]:
    """Return the sorted names of all plants that appear in any round of the run."""
    return sorted(
        {name for log in run.rounds for name in (*log.shares, *log.masked, *log.without_update, *log.dropped)}
    )


def table_by_plant(run: FederationRun) -> tuple[list[str], list[list[str]]]:
    """Return the header and rows of a table that shows how each plant took part in the run."""
    weighted_rounds, rows = run.rounds[: run.planned_rounds - 1], []
    for name in plants_in(run):
        shares = [log.shares[name] for log in weighted_rounds if name in log.shares]
        masked_rounds = sum(name in log.masked for log in weighted_rounds)
        remarks = Counter(log.dropped[name] for log in run.rounds if name in log.dropped)
        remarks.update("its weight was capped" for log in weighted_rounds if name in log.capped)
        too_few = "fewer than three plants had an update" if run.masked else "it has too few heats for an update"
        remarks.update(too_few for log in weighted_rounds if name in log.without_update)
        rows.append(
            [
                name,
                f"{len(shares) + masked_rounds} of {len(weighted_rounds)}",
                f"{100 * sum(shares) / len(shares):.0f} %" if shares else "masked" if masked_rounds else "",
                ("yes" if name in run.rounds[-1].without_update else "no") if run.finished else "",
                "; ".join(f"{reason} ({count}\N{MULTIPLICATION SIGN})" for reason, count in remarks.items()),
            ]
        )
    return ["plant", "rounds", "mean weight", "got the result", "remarks"], rows


def reply_remark(reply: SentReply) -> str:
    """Return why the plant refused a request, with any cause that it kept to itself. It is empty if it did not."""
    return str(reply.header["refused"]) + (f" (not sent: {reply.cause})" if reply.cause else "")


def reply_step(reply: SentReply) -> str:
    """Return which step a reply answered, and whether its numbers were masked."""
    return f"{reply.step}, masked" if reply.masked and reply.numbers else reply.step


def sent_row(reply: SentReply) -> list[str]:
    """Return the table row of one reply, in the order of `SENT_HEADER`."""
    counts = (f"{reply.heats:,}", f"{reply.numbers:,}")
    return [str(reply.number), reply.time, reply.recipient, reply.twin, reply_step(reply), *counts, reply_remark(reply)]
