"""Masked runs under the default policy: a real SuperLink, nginx and three `fedtwin join` processes, on loopback."""

import shutil
import threading
from concurrent.futures import ThreadPoolExecutor
from datetime import timedelta

import numpy as np
import pytest
from flwr.app import Message
from flwr.serverapp import ServerApp
from scipy.stats import chisquare
from typer.testing import CliRunner

import fedtwin
from examples.cooling_twin import TWIN as COOLING
from fedtwin_federation import keys
from fedtwin_ui.cli import app
from tests.cooling import cooling
from tests.federation.cheating_coordinator import CheatingCoordinator, CheatingTests
from tests.federation.test_deployed import HEATS, PATIENCE_S, Network, newest_model, until
from tests.ladles import add_heats

FIRST_EVENTS = 4 * 60  # of 60 heats


def events_of(name):
    return cooling(90, seed=list(HEATS).index(name))


@pytest.fixture(scope="module")
def network(installed, tmp_path_factory):
    installed("nginx")
    made = Network(tmp_path_factory.mktemp("masked"))
    try:
        for name in HEATS:
            folder = made.plant(name, twins='["cooling"]', more="max_replies_per_day = 1000\n")
            add_heats(folder, events_of(name)[:FIRST_EVENTS])
            shutil.copytree(folder, made.root / "copies" / name)
            made.hub.enrol(name, folder / "federation.pub")
            made.start(name, name, "join")
        made.serve()
        made.wait_for_plants()
        with pytest.raises(fedtwin.InputError, match=r'north, south, west: .*partners/NAME.pub.*sharing = "open"'):
            made.hub.run(COOLING)
        for name in HEATS:  # They count at once, and a plant's own key among them does no harm.
            shutil.copytree(made.hub.folder / "plants", made.root / name / "partners")
        yield made
    finally:
        for process in reversed(made.processes.values()):
            process.terminate()
        for process in made.processes.values():
            process.wait(PATIENCE_S)


def shared_rate(folder):
    return newest_model(folder, COOLING).shared["shared"][0]


def test_a_masked_run_gives_the_model_of_federate_and_sends_only_noise(network):
    run = network.hub.run(COOLING)
    assert (run.finished, run.masked, [log.masked for log in run.rounds[:-1]]) == (True, True, [list(HEATS)] * 6)
    fedtwin.federate(COOLING, [network.root / "copies" / name for name in HEATS])
    assert shared_rate(network.root / "north") == pytest.approx(shared_rate(network.root / "copies" / "north"), 1e-8)
    folders = [network.root / name for name in HEATS]
    replies = [fedtwin.sent(folder, it.number)[0] for folder in folders for it in fedtwin.sent(folder) if it.arrays]
    assert [list(it.arrays) for it in replies] == [["masked"]] * 18
    sent_bytes = np.array([it.arrays["masked"] for it in replies], np.uint64).view(np.uint8).ravel()
    assert chisquare(np.bincount(sent_bytes // 32, minlength=8)).pvalue > 1e-9  # The keys are not seeded.
    printed = CliRunner().invoke(app, ["sent", str(replies[0].number), "-p", str(folders[0])]).stdout
    assert f"gradient: rate_per_min = {replies[0].update[0].value} [1/(1/min)]" in printed


class TestOnLoopback(CheatingTests):
    @pytest.fixture
    def hub(self, network):
        server, grids, done = ServerApp(), [], threading.Event()
        nodes = [
            network.hub.link.nodes()[keys.read_public_key(network.root / it / "federation.pub")][0] for it in HEATS
        ]

        @server.main()
        def lend_the_grid(grid, context):
            grids.append(grid)
            done.wait()

        def exchange(contents):
            sent = {index: Message(content, nodes[index], "train") for index, content in contents.items()}
            replies = grids[0].send_and_receive(sent.values(), timeout=PATIENCE_S)
            by_request = {reply.metadata.reply_to_message_id: reply.content for reply in replies}
            return {index: by_request[message.object_id] for index, message in sent.items()}

        def grow(index):
            name = list(HEATS)[index]
            add_heats(network.root / name, events_of(name)[FIRST_EVENTS:])

        with ThreadPoolExecutor() as pool:
            running = pool.submit(network.hub.link.run, server)
            until(lambda: grids or running.done())
            yield CheatingCoordinator(exchange, len(HEATS), grow)
            done.set()


def test_the_plant_that_grew_said_so_only_under_its_mask(network):
    offer = [it for it in fedtwin.sent(network.root / "north") if "new heats" in it.step][-1]
    (offer,) = fedtwin.sent(network.root / "north", offer.number)
    assert {it.array: it.value for it in offer.update} == {"has_new_heats": 1, "cannot_repeat_heats": 0}


def test_a_plant_that_is_killed_in_a_round_delays_the_run_and_no_more(network):
    before, said = shared_rate(network.root / "west"), []
    with ThreadPoolExecutor() as pool:
        with network.marked("west", "hold") as held:
            running = pool.submit(network.hub.run, COOLING, progress=said.append)
            held()
            network.kill("west")
        until(lambda: "waiting for west" in said or running.done())
        network.start("west", "west", "join")
        run = running.result()
    assert (run.finished, run.repeats_heats, sorted(run.delivered_to)) == (True, True, list(HEATS))
    assert shared_rate(network.root / "west") == before


def test_check_names_the_one_cause_of_a_refusal(network, monkeypatch):
    def cause(folder):
        with pytest.raises(fedtwin.InputError) as refusal:
            fedtwin.join(folder, check=True, say=lambda _: None)
        return str(refusal.value).removeprefix("the coordinator refuses this plant: ")

    east = network.plant("east", twins='["eaf"]', more="")
    assert cause(east).startswith("its key is not enrolled, so")
    shutil.copy(network.root / "north" / "federation.key", second_north := network.plant("north2", twins="[]"))
    assert cause(second_north).startswith("its key is connected already")
    network.hub.enrol("east", east / "federation.pub")
    assert cause(east).startswith("the plant needs the federation.pub of at least two other plants")
    shutil.copytree(network.root / "north" / "partners", east / "partners")
    fedtwin.join(east, check=True, say=(said := []).append)
    assert said[-1].endswith("sharing eaf in masked sums with north, south, west.")
    (east / "partners" / "south.pub").write_text("?")
    assert "south.pub is not a plant's public key" in cause(east)
    with monkeypatch.context() as patch:
        from flwr.supernode import node_auth_http_interceptor as login  # noqa: TID251

        patch.setattr(login, "now", lambda right=login.now: right() + timedelta(hours=1))
        assert cause(east).startswith("this machine's clock is")
    network.hub.revoke("east")
    assert cause(east).startswith("its key was revoked")
