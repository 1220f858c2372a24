"""Translate operators' texts at the moment when they are shown. Without a catalogue, they stay in English.

Mark a text of the pages with `_("...")`, and fill its placeholders afterwards with `format`. A twin's or a process's
text is a `Message`, which `in_words` translates.
"""

import gettext
from collections.abc import Iterable
from typing import Final

from fedtwin_twins.messages import Message

_CATALOGUE: Final = gettext.translation("fedtwin", fallback=True)


def _(text: str) -> str:
    """Return the translation of a text."""
    return _CATALOGUE.gettext(text)


def in_words(message: Message) -> str:
    """Return a message as a sentence in the operator's language."""
    return message.translated(_)


def declared_text(text: str) -> str:
    """Return a process's title or label, in the operator's language if it is declared as a `Message`."""
    return in_words(Message.verbatim(text))


def all_in_words(messages: Iterable[Message], separator: str = " ") -> str:
    """Return several messages as one text."""
    return separator.join(map(in_words, messages))
