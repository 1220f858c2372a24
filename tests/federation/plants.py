"""Plants without a store, for tests of the apps."""

from dataclasses import dataclass, field

from examples.cooling_twin import TWIN
from fedtwin_federation.coordinator_server import server_app
from fedtwin_federation.flower_internals import run_in_process
from fedtwin_federation.plant_client import client_app
from fedtwin_federation.run_checkpoints import new_run
from fedtwin_federation.settings import RoundRules
from fedtwin_twins.heats import gather_heats
from tests.cooling import cooling


def examples(*arguments, **options):
    return TWIN.prepare(gather_heats(cooling(*arguments, **options), ["Bed"], TWIN.longest_gap_ms), None)


@dataclass
class Plant:
    examples: object
    twin: object = TWIN
    weight: float | None = None
    simulated: bool = False
    received: dict | None = None
    sent: list = field(default_factory=list)

    def learnable(self, name):
        return self.twin

    def training_examples(self, twin, run):
        return self.examples

    def receive(self, twin, request, shared):
        self.received = shared

    def record(self, outgoing):
        self.sent.append(outgoing)


def hold(plants, strategy="information", run=None, shared=None, save=lambda *_: None, **rules):
    """The run's log names the plants "0", "1", ..."""
    run, nodes = run or new_run(TWIN, strategy, 0), {str(index): index + 2 for index in range(len(plants))}
    server = server_app(TWIN, run, shared or TWIN.start(0), lambda: nodes, RoundRules(**{"quorum": 0} | rules), save)
    run_in_process(server, client_app(lambda context: plants[context.node_id - 2]), list(nodes.values()))
    return run
