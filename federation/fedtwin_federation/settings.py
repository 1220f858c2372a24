"""`[federation]` in a plant's `plant.toml`, and the coordinator's `coordinator.toml`."""

import re
from typing import Annotated, Final

from pydantic import AfterValidator, BaseModel, ConfigDict, Field

# Against the next heaviest plant. At 10 a large honest plant still gives a small one 99 % of its worth, in variance.
WEIGHT_CAP: Final = 10.0
_HOST: Final = r"(?:[A-Za-z0-9](?:[A-Za-z0-9.-]{0,251}[A-Za-z0-9])?|\[[0-9A-Fa-f:]+\])"


def _address(text: str) -> str:
    found = re.fullmatch(rf"(?:https://)?({_HOST}:(\d{{1,5}}))/?", text.strip())
    if not found or not 0 < int(found[2]) < 65536:
        raise ValueError('must be a host and a port, such as "twins.example.com:8443"')
    return found[1]


Address = Annotated[str, AfterValidator(_address)]
Port = Annotated[int, Field(ge=1, le=65535)]


class Policy(BaseModel):
    """Where a plant dials, and what it may say there."""

    model_config = ConfigDict(extra="forbid", frozen=True)

    coordinator: Address | None = None
    ca_file: str = "ca.crt"  # the coordinator's certificate authority, and the only one that is trusted
    twins: tuple[str, ...] = ()
    min_heats: int = Field(10, ge=1)
    max_replies_per_day: int = Field(200, ge=1)  # for each twin; a run asks for 7 to 17


class Rules(BaseModel):
    """How a coordinator holds its rounds."""

    model_config = ConfigDict(extra="forbid", frozen=True)

    quorum: int = Field(2, ge=0)  # sound updates in a round
    timeout_s: float = Field(600.0, gt=0, le=86_400)
    weight_cap: float = Field(WEIGHT_CAP, ge=1)


class CoordinatorSettings(Rules):
    address: Address  # as the plants dial it
    listen: Address  # nginx
    link_port: Port = 9093  # the SuperLink, on loopback
    gather_s: float = Field(30.0, ge=0)  # the wait for plants that are offline when a run starts
