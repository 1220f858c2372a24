"""`plant.toml`."""

import difflib
import tomllib
from datetime import time
from pathlib import Path
from typing import Any, Final, Self
from zoneinfo import ZoneInfo

from pydantic import Field, ValidationError, field_validator, model_validator

from fedtwin.access_settings import AccessSettings
from fedtwin.store.settings import DatabaseSettings
from fedtwin_connectors.kafka_settings import KafkaSettings
from fedtwin_connectors.listings import with_listings
from fedtwin_connectors.mqtt_settings import MqttSettings
from fedtwin_connectors.names import Vocabulary, fold
from fedtwin_connectors.sources import Source, TimesTable
from fedtwin_connectors.spelling import Spelling
from fedtwin_federation.settings import Policy
from fedtwin_twins.errors import InputError
from fedtwin_twins.plant import Grade, Material, PlantDescription, Unit

FILE_NAME: Final = "plant.toml"


class PlantConfig(PlantDescription):
    name: str = Field(min_length=1)
    timezone: str
    simulated: bool = False
    shift_starts: tuple[time, ...] = Field((time(6), time(14), time(22)), min_length=1, max_length=24)
    federation_weight: float | None = Field(None, gt=0)  # set by hand, in place of FedAvg's sample count
    federation: Policy | None = None
    auto_refit: bool = True
    materials_file: str | None = None
    grades_file: str | None = None
    data_dir: str = "."
    files: Spelling = Spelling()
    aliases: dict[str, str] = Field(default_factory=dict)
    sources: dict[str, Source] = Field(default_factory=dict)
    kafka: KafkaSettings | None = None
    mqtt: MqttSettings | None = None
    database: DatabaseSettings | None = None
    access: AccessSettings = AccessSettings()

    @property
    def vocabulary(self) -> Vocabulary:
        return Vocabulary(self.timezone, self.units, self.materials, self.aliases)

    @field_validator("timezone")
    @classmethod
    def _known_zone(cls, name: str) -> str:
        try:
            ZoneInfo(name)
        except (KeyError, ValueError, OSError):
            raise ValueError(f'{name!r} is not a time zone; examples are "Europe/Rome" and "UTC"') from None
        return name

    @model_validator(mode="after")
    def _usable(self) -> Self:
        for name in self.units_of("lf"):
            if self.units[name].steel_mass_t is None:
                raise ValueError(f"units.{name}: a ladle furnace needs steel_mass_t")
        for key, names in (("units", self.units), ("materials", self.materials)):
            seen: dict[str, str] = {}
            for name in names:
                if (other := seen.setdefault(fold(name), name)) != name:
                    raise ValueError(f"{key}: {other!r} and {name!r} differ only in case or spacing")
        return self


def load_config(directory: str | Path) -> PlantConfig:
    path = Path(directory) / FILE_NAME
    try:
        # TOML is UTF-8 by its specification, but Notepad adds a byte-order mark.
        return PlantConfig.model_validate(
            with_listings(tomllib.loads(path.read_text("utf-8-sig").replace("\u00a0", " ")), path.parent)
        )
    except (FileNotFoundError, NotADirectoryError):
        raise InputError(f"{directory} has no {FILE_NAME}: name the plant's folder, or run `fedtwin init`") from None
    except OSError as error:
        raise InputError(f"{path} cannot be read: {error.strerror}") from None
    except UnicodeDecodeError:
        raise InputError(f"{path} must be saved as UTF-8") from None
    except tomllib.TOMLDecodeError as error:
        hint = ". Write a Windows path with / or in single quotes" * any(w in str(error) for w in ("escape", "hex"))
        raise InputError(f"{path} is not valid TOML: {error}{hint}") from None
    except ValidationError as error:
        faults = dict(reversed([_fault(fault) for fault in error.errors()]))  # A union has one for each of its types.
        shown = [f"{key}: {text}" if key else text for key, text in reversed(faults.items())]
        raise InputError(f"{path}: {'; '.join(shown)}") from None


def _fault(fault: Any) -> tuple[str, str]:
    """The key and what is wrong with it. The value is left out, since it may hold a password."""
    path = [str(part + 1) if isinstance(part, int) else part for part in fault["loc"]]
    if path[:1] == ["sources"]:
        union_types = (
            "str",
            "Column",
            "Constant",
            "constrained-float",
            "float",
            "tuple[str, str]",
            "list[str]",
            "dict[str,str]",
        )
        path = path[:2] + [part for part in path[2:] if part not in union_types]
    text = {"missing": "is missing"}.get(fault["type"], fault["msg"].removeprefix("Value error, "))
    if fault["type"] == "extra_forbidden":
        sections = (PlantConfig, Policy, Unit, Material, Grade, Source, TimesTable, KafkaSettings, MqttSettings)
        keys = [field.alias or key for section in sections for key, field in section.model_fields.items()]
        text = "is not a key"
        if path[-1] in keys:
            text += " of this table"
        elif similar := difflib.get_close_matches(path[-1].lower(), keys, 1):
            text += f" (did you mean {similar[0]}?)"
    return ".".join(path), text
