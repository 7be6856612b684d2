"""What the relay does to one model call, whatever the provider's format. No I/O."""

import re
from abc import ABC, abstractmethod
from typing import Any, ClassVar

import msgspec

Json = dict[str, Any]

# Conductor adds both to a request. The model wrote neither, and needs neither.
CLOSING_LINE = "Please continue where you left off."
FILLER = "{}"
_WILL_FAIL_AGAIN = re.compile("invalid|context_length|policy|quota")
_SHIELD = "__raw__="  # which the workflow takes off again


class ProviderError(Exception):
    """The provider said, inside a reply, that the call failed.

    Attributes:
        status: What it would have answered without a stream, which decides about a retry.
    """

    def __init__(self, error: object) -> None:
        details = error if isinstance(error, dict) else {}
        super().__init__(details.get("message") or error or "it gave no reason")
        kind = f"{details.get('type')} {details.get('code')}"
        self.status = 400 if _WILL_FAIL_AGAIN.search(kind) else 502


class Dialect(ABC):
    """Asks for a stream, gathers its frames, and gives the whole reply. One serves one call."""

    path: ClassVar[str]
    text_key: ClassVar[str] = "text"

    def __init__(self) -> None:
        self.has_ended = False
        self._last_part: object = None

    @abstractmethod
    def take_mark(self, request: Json, mark: str) -> bool:
        """Remove `mark` from the start of the instructions. False if it is not there."""

    @abstractmethod
    def prepare(self, request: Json) -> None:
        """Turn Conductor's request into the one that the provider gets."""

    @abstractmethod
    def add(self, frame: Json) -> str:
        """Take the stream's next frame, and return the text that it adds to the answer."""

    @abstractmethod
    def assembled(self) -> Json | None:
        """The reply as it would have come whole, or `None` if the stream broke off."""

    @abstractmethod
    def adapt(self, reply: Json) -> None:
        """Change a whole reply wherever Conductor would misread it.

        Conductor runs the calls of a reply that ended badly, takes a refusal for an empty
        answer, and parses every string argument that looks like JSON.
        """

    def shield_text(self, reply: Json) -> None:
        """Of an answer that begins with a JSON object, Conductor would keep only that object."""
        parts = self._text_parts(reply)
        text = "\n".join(part[self.text_key] for part in parts).strip()
        if text.startswith(("{", "```json", "null")) and not _is_one_object(text):
            parts[0][self.text_key] = _SHIELD + parts[0][self.text_key]

    @abstractmethod
    def _text_parts(self, reply: Json) -> list[Json]:
        """The objects of a whole reply that hold text, under `text_key`."""

    def _text_in(self, part: object, text: str) -> str:
        """Conductor puts a line break between the text parts of a reply."""
        if not text:
            return ""
        previous, self._last_part = self._last_part, part
        return text if previous in (None, part) else f"\n{text}"


def wrapped(arguments: str) -> Json:
    """A call's argument text, in a form that Conductor leaves alone."""
    return {"__raw__": "=" + (arguments if arguments.strip() else "{}")}


def _is_one_object(text: str) -> bool:
    try:
        msgspec.json.decode(text.removeprefix("```json").removesuffix("\n```"), type=Json)
    except msgspec.DecodeError:
        return False
    return True


def take_mark_from(request: Json, key: str, mark: str) -> bool:
    instructions = request.get(key)
    if not isinstance(instructions, str) or not instructions.startswith(mark):
        return False
    request[key] = instructions.removeprefix(mark).removeprefix("\n")
    if not request[key]:
        del request[key]
    return True


def ends_with_closing_line(messages: list[Json]) -> bool:
    return len(messages) > 1 and messages[-1].get("content") == CLOSING_LINE
