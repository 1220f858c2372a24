"""Keep each source's raw broker messages, so that they can be read again after its mapping has changed."""

from collections.abc import Iterator, Mapping, Sequence

from sqlalchemy import Connection

from fedtwin.clock import wall_ms
from fedtwin.importing.mapping_fingerprint import mapping_fingerprint
from fedtwin.plant import Plant
from fedtwin.plant_config import PlantConfig
from fedtwin.store.kept_messages import keep_messages, last_with_other_mapping, read_kept_messages
from fedtwin_connectors.event_parsing import ParsedEvents
from fedtwin_connectors.message_brokers import Message
from fedtwin_connectors.message_reader import MessageReader
from fedtwin_twins.events import HOUR_MS


class MessageKeeper:
    """Keeps messages for the sources that have read them, each for as long as its `keep_days` say."""

    def __init__(self, config: PlantConfig) -> None:
        self._sources = {name: source for name, source in config.sources.items() if source.topic}
        self._mappings = {name: mapping_fingerprint(source, config) for name, source in self._sources.items()}

    def keep(
        self, connection: Connection, messages: Sequence[Message], mapped: Mapping[str, list[int]], span: range
    ) -> None:
        """Keep the messages whose indices are in `span`.

        `mapped` gives, for each source, the indices in `messages` of those that the source has read.
        """
        for name, indices in mapped.items():
            own = [messages[index] for index in indices if index in span]
            keep_ms = round(self._sources[name].keep_days * 24 * HOUR_MS)
            keep_messages(connection, name, self._mappings[name], own, wall_ms(), keep_ms)


def sources_to_reread(plant: Plant) -> dict[str, int]:
    """Return the sources that have kept messages from another mapping, each with the number of the last of these."""
    with plant.store.engine.connect() as connection:
        last = {
            name: last_with_other_mapping(connection, name, mapping_fingerprint(source, plant.config))
            for name, source in plant.config.sources.items()
            if source.topic
        }
    return {name: number for name, number in last.items() if number is not None}


def reread_source(plant: Plant, name: str) -> Iterator[tuple[str, ParsedEvents]]:
    """Yield the source's name with the events that its present mapping makes of its kept messages, piece by piece."""
    reader = MessageReader(plant.config.sources, plant.config.vocabulary)
    for reading in reader.read_as_source(name, read_kept_messages(plant.store.engine, name), wall_ms()):
        yield name, reading
