"""Native messages, read as a server reads them."""

import json

from fedtwin_connectors.event_names import PlantVocabulary
from fedtwin_connectors.message_reader import MessageReader


def read_messages(*bodies, timezone="UTC"):
    """Each is bytes, or else is sent as JSON. No time lies in their future."""
    batch = [("events", body if isinstance(body, bytes) else json.dumps(body).encode(), 0) for body in bodies]
    return MessageReader({}, PlantVocabulary(timezone, ["LF1"])).read(batch, 2**50)
