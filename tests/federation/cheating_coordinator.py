"""A coordinator that cheats, and the tests that it must fail to learn anything, in one process and on loopback."""

import numpy as np
import pytest

from examples.cooling_twin import TWIN
from fedtwin_federation import messages
from fedtwin_federation.masked_sums import summed_update
from fedtwin_federation.masks import NoiseError, add_up
from fedtwin_federation.messages import CoordinatorRequest, PlantReply
from fedtwin_twins.contract import Round
from tests.federation.plants import Partnership

FIRST_ROUND = Round(TWIN.stages[0], 0, "information", 0)


class CheatingCoordinator:
    """It sends the plants whatever a test likes. `exchange` maps the requests' contents to the replies', by plant."""

    def __init__(self, exchange, plants, grow=None):
        self.exchange, self.plants, self.grow = exchange, plants, grow
        self.run, self.order, self.sealed_for = 0, [], {}

    def ask(self, fields_by_plant, rates=None):
        usual = {"twin": "cooling", "version": 1, "seed": 0, "strategy": "information", "stage": "shared"}
        contents = {
            index: messages.pack(
                CoordinatorRequest(run=str(self.run), **usual | fields),
                {"shared": np.array([(rates or {}).get(index, 0.03)])},
            )
            for index, fields in fields_by_plant.items()
        }
        return {index: messages.unpack(PlantReply, reply) for index, reply in self.exchange(contents).items()}

    def announcements(self, **fields):
        announced = [reply.announcement for reply, _ in self.ask(dict.fromkeys(range(self.plants), fields)).values()]
        self.order = sorted(range(len(announced)), key=lambda index: announced[index].plant)
        return [announced[index] for index in self.order]

    def step(self, masking, rates=None, only=None, **fields):
        """Send a step with what was sealed in the one before, and return the replies by plant."""
        fields |= {"masking": masking}
        sealed = {index: fields | {"sealed": self.sealed_for.get(index, ())} for index in only or self.order}
        replies = self.ask(sealed, rates)
        if only is None and all(reply.sealed for reply, _ in replies.values()):
            columns = zip(*(reply.sealed for reply, _ in replies.values()), strict=True)
            self.sealed_for = dict(zip(self.order, columns, strict=True))
        return replies

    def first_sum(self):
        self.run += 1
        self.step("heats", announcements=tuple(self.announcements()))
        self.step("weight")
        return total(self.step("sum"))


def total(replies):
    return summed_update(TWIN.start(0), [arrays["masked"] for _, arrays in replies.values()], FIRST_ROUND)


def refused(replies, reason):
    return all(reason in reply.refused and not reply.sealed and not arrays for reply, arrays in replies.values())


def stranger_like(announcement, plant=None):
    """Return an announcement on the same terms that the coordinator has made, with keys of its own."""
    changes = {"plant": plant or announcement.plant, "fresh_key": "09" + "00" * 31}
    return announcement.model_copy(update=changes).signed_by(Partnership().private_key)


class CheatingTests:
    """What a coordinator may try. Each subclass gives a `hub` with three or more plants that have heats."""

    def test_it_drops_a_partner(self, hub):
        assert refused(hub.step("heats", announcements=tuple(hub.announcements()[:-1])), "not exactly")

    def test_it_adds_a_partner(self, hub):
        announced = hub.announcements()
        added = (*announced, stranger_like(announced[0], "f" * 64))
        assert refused(hub.step("heats", announcements=added), "not exactly")

    def test_it_swaps_a_key(self, hub):
        first, *others = hub.announcements()
        for swapped in (stranger_like(first), first.model_copy(update={"fresh_key": "09" + "00" * 31})):
            replies = hub.step("heats", announcements=(swapped, *others))
            assert "own key" in replies.pop(hub.order[0])[0].refused and refused(replies, "not signed")

    def test_it_passes_on_a_key_of_an_earlier_session(self, hub):
        earlier, newer = hub.announcements(), hub.announcements()
        replies = hub.step("heats", announcements=(earlier[0], *newer[1:]))
        assert "own key" in replies[hub.order[0]][0].refused
        assert all(reply.refused for reply, _ in hub.step("weight").values())

    def test_it_sends_two_plants_different_models(self, hub):
        hub.first_sum()
        hub.step("weight", {0: 0.04}, number=1)
        assert refused(hub.step("sum", {0: 0.04}, number=1), "answers another request")

    def test_it_sends_different_models_where_the_weights_are_not_summed_again(self, hub):
        hub.step("heats", announcements=tuple(hub.announcements(strategy="fedavg")), strategy="fedavg")
        hub.step("weight", strategy="fedavg")
        assert add_up([arrays["masked"] for _, arrays in hub.step("sum", strategy="fedavg").values()], 1.0).any()
        with pytest.raises(NoiseError):
            total(hub.step("sum", {0: 0.04}, strategy="fedavg", number=1))

    def test_it_repeats_a_round(self, hub):
        hub.first_sum()
        np.testing.assert_equal(hub.step("sum"), hub.step("sum"))
        for step in ("weight", "sum"):
            assert refused(hub.step(step, dict.fromkeys(hub.order, 0.04)), "another model")

    def test_it_skips_or_alters_the_sum_of_the_weights(self, hub):
        hub.first_sum()
        assert refused(hub.step("sum", number=1), "have not been summed")
        hub.step("weight", number=1)
        hub.sealed_for = {index: (sealed[1], *sealed[1:]) for index, sealed in hub.sealed_for.items()}
        assert refused(hub.step("sum", number=1), "was altered")

    def test_it_asks_for_an_open_update(self, hub):
        reply, arrays = hub.ask({0: {}})[0]
        assert (bool(reply.announcement), arrays) == (True, {})

    def test_it_asks_again_after_one_plant_has_grown(self, hub):
        before = hub.first_sum()
        hub.grow(0)
        np.testing.assert_equal(vars(hub.first_sum()), vars(before))
