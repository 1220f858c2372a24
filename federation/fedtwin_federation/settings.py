"""The settings of a federation: the `[federation]` table of a plant's `plant.toml`, and `coordinator.toml`."""

import re
from typing import Annotated, Final, Literal

from pydantic import AfterValidator, BaseModel, ConfigDict, Field

# No plant weighs more than this many times the next heaviest. At 10, a small plant still gets 99 % of the reduction
# in variance that a large, honest plant could give it.
WEIGHT_CAP: Final = 10.0
# Of a sum over two plants, each could work out the other's part.
MIN_MASKED_PLANTS: Final = 3
KEY_FILE, PARTNERS_FOLDER = "federation.key", "partners"  # in a plant's folder
_HOST_PATTERN: Final = r"(?:[A-Za-z0-9](?:[A-Za-z0-9.-]{0,251}[A-Za-z0-9])?|\[[0-9A-Fa-f:]+\])"


def _parse_address(text: str) -> str:
    """Return an address as "HOST:PORT", without any "https://" before it or slash after it."""
    found = re.fullmatch(rf"(?:https://)?({_HOST_PATTERN}:(\d{{1,5}}))/?", text.strip())
    if not found or not 0 < int(found[2]) < 65536:
        raise ValueError('must be a host and a port, such as "twins.example.com:8443"')
    return found[1]


Address = Annotated[str, AfterValidator(_parse_address)]
Port = Annotated[int, Field(ge=1, le=65535)]


class FederationPolicy(BaseModel):
    """Which coordinator a plant connects to, and what it shares there.

    Attributes
    ----------
    coordinator
        The coordinator's host and port, such as "twins.example.com:8443". `fedtwin join` needs it.
    ca_file
        The file with the coordinator's certificate authority, relative to the plant's folder. No other authority is
        trusted.
    twins
        The names of the twins that the plant shares. For any other twin it sends no update and takes no model.
    sharing
        With "masked", nobody sees the plant's update. It goes only into a sum with exactly the plants whose public keys
        are in `partners/*.pub` in the plant's folder, and there must be at least two of those. With "open", the
        coordinator sees the update, which suits plants of one owner.
    min_heats
        The fewest heats that an update is computed from. Their number also grows in steps of this size, so that the
        difference between two updates never shows a single new heat.
    max_replies_per_day
        The most replies that the plant gives for each twin in 24 hours. An open run asks for one in each round and
        one more, and a masked run for up to twice as many.
    """

    model_config = ConfigDict(extra="forbid", frozen=True)

    coordinator: Address | None = None
    ca_file: str = "ca.crt"
    twins: tuple[str, ...] = ()
    sharing: Literal["masked", "open"] = "masked"
    min_heats: int = Field(10, ge=1)
    max_replies_per_day: int = Field(200, ge=1)


class RoundRules(BaseModel):
    """How a coordinator holds its rounds.

    Attributes
    ----------
    quorum
        The number of valid updates that an open round needs. A masked round needs all the partners.
    timeout_s
        How long to wait for a plant's answer, for a missing plant of a masked run, or for a SuperLink that has gone
        away, in seconds.
    weight_cap
        In an open round, no plant counts for more than this many times the next heaviest plant.
    """

    model_config = ConfigDict(extra="forbid", frozen=True)

    quorum: int = Field(2, ge=0)
    timeout_s: float = Field(600.0, gt=0, le=86_400)
    weight_cap: float = Field(WEIGHT_CAP, ge=1)


class CoordinatorSettings(RoundRules):
    """The contents of `coordinator.toml`.

    Attributes
    ----------
    address
        The host and port that the plants connect to. The coordinator's certificate is made for this host at each start.
    listen
        The local address and port on which nginx accepts the plants' connections, such as "0.0.0.0:8443".
    link_port
        The port of the SuperLink, which is Flower's message broker. It listens on loopback only.
    gather_s
        How long to wait for plants that are offline when a run starts, or without which an open round misses its
        quorum, in seconds.
    """

    address: Address
    listen: Address
    link_port: Port = 9093
    gather_s: float = Field(30.0, ge=0)
