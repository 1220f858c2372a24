"""The standard Flower app: in one process, and started by `flwr run` on Flower's own SuperLink and SuperNodes."""

import os
import shutil
import signal
import subprocess
import sys
import tomllib
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from flwr.clientapp import ClientApp
from flwr.serverapp import ServerApp
from flwr.serverapp.strategy import FedAvg, FedMedian

import fedtwin
from fedtwin.model_versions import version_in_use
from fedtwin.sharing import flower_app
from fedtwin_federation import keys, standard_records
from fedtwin_federation.flower_internals import run_in_process
from fedtwin_twins.contract import Round, Update
from tests.cooling import cooling, cooling_plant
from tests.federation.network_twin import TWIN
from tests.ladles import make_plant, simulated
from tests.support.servers import Daemon, free_port, until

ROOT = Path(__file__).parents[2]
APP = ROOT / "deploy" / "flower-app"
DEFAULTS = tomllib.loads((APP / "pyproject.toml").read_text())["tool"]["flwr"]["app"]["config"]
OPEN = '[federation]\nsharing = "open"\ntwins = ["cooling"]\n'
HEATS = (50, 60, 130)  # Each plant withholds 40 of them, and gives 10, 20 and 90 to the rounds.
PATIENCE_S = 600


def make_plants(root, policies=(OPEN, OPEN, OPEN)):
    return [
        cooling_plant(root / f"p{number}", cooling(heats, seed=number), policy)
        for number, (heats, policy) in enumerate(zip(HEATS, policies, strict=True))
    ]


def received(folder, twin=TWIN):
    """Return the shared arrays of the plant's federated model."""
    (version,) = [entry.version for entry in fedtwin.models(folder) if entry.origin == "federated"]
    fedtwin.models(folder, promote=version)
    with fedtwin.open_plant(folder) as plant:
        return version_in_use(plant, twin).shared


def run_app(folders, config, before_each=lambda folder: None):
    """Run the app in this process, with one context for each node as a SuperNode keeps it."""
    server, client, contexts = ServerApp(), ClientApp(), {}
    server.main()(lambda grid, context: flower_app.server(grid, replace(context, run_config=DEFAULTS | config)))

    @client.train()
    @client.evaluate()
    def answer(message, context):
        before_each(folder := folders[context.node_id - 2])
        kept = contexts.setdefault(folder, replace(context, node_config={"plant": str(folder)}))
        return flower_app.client(message, kept)

    run_in_process(server, client, range(2, 2 + len(folders)))


@pytest.fixture
def toy(monkeypatch):
    monkeypatch.setattr(flower_app, "load_twin", lambda _: TWIN)
    return {"twin": "cooling"}


@pytest.mark.slow
@pytest.mark.parametrize(("strategy", "weight"), [("fedtwin", 40), ("FedAvg", 8600 / 120), ("FedMedian", 20)])
def test_flowers_own_strategies_take_the_rounds_of_a_network(tmp_path, toy, strategy, weight):
    run_app(folders := make_plants(tmp_path), toy | {"network-strategy": strategy})
    for folder in folders:
        assert received(folder)["network.weight"] == pytest.approx(np.full((2, 2), weight))
    assert fedtwin.sent(folders[0])[0].recipient == "flwr run"


@pytest.mark.parametrize("strategy", [FedAvg, FedMedian])
@pytest.mark.parametrize(("samples", "weight"), [((0, 0, 5), 3.0), ((0, 0, 0), 0.0)])
def test_a_plant_without_samples_does_not_count_in_flowers_strategies(strategy, samples, weight):
    updates = [Update({"network.weight": np.full((2, 2), 3.0 * bool(count))}, count, np.zeros(())) for count in samples]
    asked, server, found = Round(TWIN.stages[1], 0, "fedavg", 0), ServerApp(), {}
    server.main()(
        lambda *_: found.update(standard_records.aggregate_with(strategy(), TWIN.start(0), updates, asked, 10))
    )
    run_in_process(server, ClientApp(), [])
    assert (found["network.weight"] == weight).all()


@pytest.mark.slow
@pytest.mark.parametrize("policy", ["", OPEN.replace("open", "masked"), OPEN.replace("cooling", "eaf")])
def test_a_plant_that_has_not_opened_the_twin_sends_no_number_and_takes_no_model(tmp_path, toy, capsys, policy):
    run_app(folders := make_plants(tmp_path, (OPEN, OPEN, policy)), toy)
    assert [reply.numbers for reply in fedtwin.sent(folders[2])] == [0, 0, 0]
    assert (fedtwin.models(folders[2]), received(folders[0])["network.weight"][0, 0]) == ([], 15)
    assert "node 4 is left out: the plant" in capsys.readouterr().out


@pytest.mark.slow
def test_heats_that_come_during_a_run_are_in_none_of_its_rounds(tmp_path, toy):
    def grow(folder):
        if fedtwin.sent(folder):
            with fedtwin.open_plant(folder) as plant:
                later = cooling(200)
                plant.store.append(later[later["heat"].astype(int) >= 150])

    run_app(folders := make_plants(tmp_path), toy, grow)
    assert [reply.heats for reply in fedtwin.sent(folders[0])] == [10, 10, 0]


@pytest.mark.parametrize(
    ("config", "message"),
    [
        ({"network-strategy": "FedProx"}, "network-strategy: Input should be 'fedtwin', 'FedAvg' or 'FedMedian'"),
        ({"twin": "eaf", "network-strategy": "FedAvg"}, "eaf has no network for FedAvg"),
        ({"twin": "eaf", "timeout-s": 1e-9}, "only 0 of 2 SuperNodes are online"),
    ],
)
def test_a_run_that_cannot_start_says_why(config, message):
    with pytest.raises(fedtwin.InputError, match=message):
        run_app([], config)


@pytest.mark.slow
def test_the_app_gives_the_ladle_model_of_federate_and_flowers_fedavg_gives_the_same_network(tmp_path):
    twin = flower_app.load_twin("lf-temperature")
    policy = 'federation = { sharing = "open", twins = ["lf-temperature"] }\n'
    (tmp_path / "app").mkdir()
    folders = [make_plant(tmp_path / "app" / f"p{seed}", simulated(40, seed=seed), policy) for seed in range(2)]
    for way in ("federate", "FedAvg"):
        shutil.copytree(tmp_path / "app", tmp_path / way)
    run_app(folders, {"strategy": "fedavg"})
    run_app([tmp_path / "FedAvg" / each.name for each in folders], {"strategy": "fedavg", "network-strategy": "FedAvg"})
    fedtwin.federate(twin, [tmp_path / "federate" / each.name for each in folders], strategy="fedavg")
    app, local, flowers = (received(tmp_path / way / "p0", twin) for way in ("app", "federate", "FedAvg"))
    assert np.abs(app["network.2.weight"]).max() > 1e-3
    for name, array in local.items():
        assert np.array_equal(app[name], array)
        assert flowers[name] == pytest.approx(array, abs=1e-4)


@contextmanager
def flower_program(folder, environment, *command):
    """Run one of Flower's programs, and end it with the processes that it has started."""
    folder.mkdir()
    with (folder / "log").open("wb") as log:
        process = subprocess.Popen(
            command, env=environment | {"FLWR_HOME": str(folder)}, stdout=log, stderr=log, start_new_session=True
        )
    try:
        yield
    finally:
        process.terminate()
        with suppress(subprocess.TimeoutExpired):
            process.wait(30)
        with suppress(ProcessLookupError):
            os.killpg(process.pid, signal.SIGKILL)
        process.wait()


@pytest.mark.slow
def test_flwr_run_starts_the_app_on_stock_supernodes(tmp_path):
    (plug_in := tmp_path / "site" / "toy-1.dist-info").mkdir(parents=True)
    (plug_in / "METADATA").write_text("Name: toy\nVersion: 1\n")
    (plug_in / "entry_points.txt").write_text("[fedtwin.twins]\ncooling = tests.federation.network_twin:TWIN\n")
    environment = os.environ | {
        "FLWR_TELEMETRY_ENABLED": "0",
        "FLWR_DISABLE_UPDATE_CHECK": "1",
        "PATH": os.pathsep.join([str(Path(sys.executable).parent), os.environ["PATH"]]),
        "PYTHONPATH": os.pathsep.join([str(plug_in.parent), str(ROOT)]),
    }
    keys.create_authority(tmp_path)
    keys.create_server_certificate(tmp_path, "127.0.0.1")
    folders, port, authority = make_plants(tmp_path), free_port(), tmp_path / "ca.crt"
    (tmp_path / "config.toml").write_text(
        f'[superlink.works]\naddress = "127.0.0.1:{port}"\nroot-certificates = "{authority}"\n'
    )
    link = [
        "flower-superlink", "--host=127.0.0.1", f"--port={port}", "--disable-runtime-dependency-installation",
        f"--ssl-ca-certfile={authority}", f"--ssl-certfile={tmp_path}/server.crt",
        f"--ssl-keyfile={tmp_path}/server.key",
    ]  # fmt: skip
    with ExitStack() as stack:
        stack.enter_context(flower_program(tmp_path / "link", environment, *link))
        until(Daemon(tmp_path, port, []).answers, PATIENCE_S)
        for folder in folders:
            node = [
                "flower-supernode", f"--superlink=127.0.0.1:{port}", f"--root-certificates={authority}",
                "--host=127.0.0.1", f"--port={free_port()}", f'--node-config=plant="{folder}"',
            ]  # fmt: skip
            stack.enter_context(flower_program(folder / "node", environment, *node))
        run = subprocess.run(
            ["flwr", "run", APP, "works", "--stream", "-c", 'twin="cooling" network-strategy="FedMedian" plants=3'],
            env=environment | {"FLWR_HOME": str(tmp_path)}, capture_output=True, text=True,
            timeout=PATIENCE_S, check=False,
        )  # fmt: skip
    assert "step 3 of 3, result: 3 plants have it" in run.stdout, run.stdout + run.stderr
    for folder in folders:
        shared = received(folder)
        assert (shared["network.weight"] == 20).all()
        assert shared["shared"][0] > TWIN.start(0)["shared"][0]  # on its way from the prior to the true rate
