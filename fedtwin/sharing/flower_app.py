"""fedtwin as a standard Flower app, which `flwr run` starts on Flower's own SuperLink and SuperNodes.

A SuperNode runs whatever code the SuperLink sends it. So this is only for plants of one owner, and a plant answers only
if its policy has `sharing = "open"`. `deploy/flower-app` is the folder to give to `flwr run`.
"""

import time
from collections.abc import Mapping
from functools import partial
from typing import Final, Literal

from flwr.app import ConfigRecord, Context, Message, MessageType
from flwr.clientapp import ClientApp
from flwr.serverapp import Grid, ServerApp
from flwr.serverapp.strategy import FedAvg, FedMedian
from pydantic import BaseModel, ConfigDict, Field, ValidationError

from fedtwin.installed_twins import load_twin
from fedtwin.learning.training_examples import load_examples
from fedtwin.plant import Plant, open_plant
from fedtwin.sharing.participant import PlantParticipant, require_policy_allows
from fedtwin_federation import standard_records
from fedtwin_federation.aggregation import aggregate
from fedtwin_federation.coordinator_server import Combine, server_app
from fedtwin_federation.plant_client import RequestRefusedError, client_app
from fedtwin_federation.run_checkpoints import FederationRun, new_run
from fedtwin_federation.settings import RoundRules
from fedtwin_twins.contract import Arrays, Examples, Strategy, Twin
from fedtwin_twins.errors import InputError

RECIPIENT: Final = "flwr run"  # names the coordinator in a plant's log of replies
_FLOWER_STRATEGIES: Final = {"FedAvg": FedAvg, "FedMedian": FedMedian}

server: Final = ServerApp()
client: Final = ClientApp()


class RunConfig(BaseModel):
    """The app's run config, which `deploy/flower-app/pyproject.toml` explains."""

    model_config = ConfigDict(extra="forbid", alias_generator=lambda name: name.replace("_", "-"))

    twin: str
    strategy: Strategy
    network_strategy: Literal["fedtwin", "FedAvg", "FedMedian"]
    seed: int
    plants: int = Field(ge=2)
    timeout_s: float = Field(gt=0, le=86_400)


@server.main()
def hold_run(grid: Grid, context: Context) -> None:
    """Hold all rounds of one run with the SuperNodes that are online, and print a line for each."""
    try:
        config = RunConfig.model_validate(context.run_config)
    except ValidationError as error:
        raise InputError("; ".join(f"{each['loc'][0]}: {each['msg']}" for each in error.errors())) from None
    twin = load_twin(config.twin)
    combine: Combine = aggregate
    if config.network_strategy in _FLOWER_STRATEGIES:
        if all(stage.parameters for stage in twin.stages):
            raise InputError(f"{twin.name} has no network for {config.network_strategy}: leave network-strategy out")
        combine = partial(standard_records.aggregate_with, _FLOWER_STRATEGIES[config.network_strategy]())
    run, nodes = new_run(twin, config.strategy, config.seed), _wait_for_nodes(grid, config)
    rules, start = RoundRules(timeout_s=config.timeout_s), twin.start(config.seed)
    server_app(twin, run, start, lambda: nodes, rules, _print_round, standard_records, combine)(grid, context)


@client.train()
@client.evaluate()
def answer(message: Message, context: Context) -> Message:
    """Answer one request for the plant whose folder is `plant` in the SuperNode's node config."""
    if "plant" not in context.node_config:
        raise InputError("""start the SuperNode with --node-config 'plant="FOLDER"'""")
    with open_plant(str(context.node_config["plant"])) as plant:
        is_round = message.metadata.message_type == MessageType.TRAIN
        history = partial(_examples_of_this_run, context) if is_round else load_examples
        member = PlantParticipant(plant, RECIPIENT, partial(_shared_twin, plant), history, unattended=True)
        return client_app(lambda _: member, standard_records)(message, context)


def _shared_twin(plant: Plant, name: str) -> Twin:
    """Return the twin of this name, or raise `RequestRefusedError` if the policy forbids an open reply for it."""
    if require_policy_allows(plant, name, RECIPIENT).sharing != "open":
        raise RequestRefusedError('the plant answers a Flower app only with sharing = "open" in its [federation] table')
    return load_twin(name)


def _examples_of_this_run(context: Context, plant: Plant, twin: Twin) -> Examples:
    """Return the plant's examples without the heats that came after the run's first round.

    Each message is answered by a new process, and only the context passes from one to the next.
    """
    examples = load_examples(plant, twin)
    first_round = context.state.config_records.setdefault("first round", ConfigRecord({"heats": len(examples.groups)}))
    return examples.of(examples.groups[: int(str(first_round["heats"]))])


def _wait_for_nodes(grid: Grid, config: RunConfig) -> Mapping[str, int]:
    """Return the nodes that are online, by a name for each, once there are as many as the run expects."""
    deadline_s = time.monotonic() + config.timeout_s
    while len(nodes := list(grid.get_node_ids())) < config.plants:
        if time.monotonic() > deadline_s:
            raise InputError(f"only {len(nodes)} of {config.plants} SuperNodes are online")
        time.sleep(1)
    return {f"node {node}": node for node in nodes}


def _print_round(run: FederationRun, _: Arrays) -> None:
    log = run.rounds[-1]
    answered = f"{len(log.without_update)} plants have it" if run.finished else f"{len(log.shares)} updates"
    left_out = "".join(f"; {name} is left out: {reason}" for name, reason in log.dropped.items())
    print(f"{run.twin}, step {len(run.rounds)} of {run.planned_rounds}, {log.stage}: {answered}{left_out}", flush=True)
