"""Text for the server, which reads a meaning into `${...}` and cannot always store NUL."""

import base64
import re
import zlib
from typing import Any, TypeVar

import msgspec

from agentkit_client import _codec

T = TypeVar("T")

_FORMAT = "akc1"
# PostgreSQL indexes each word of an input, and refuses one with too many. It skips a long word.
_AS_LETTERS = ((b"Z", b"Za"), (b"+", b"Zb"), (b"/", b"Zc"), (b"=", b"Zd"))
_ENCODER = msgspec.json.Encoder(decimal_format="number")
_MOST_SHOWN = 200_000
_UNSTORABLE = re.compile("[\0\ud800-\udfff]")

PACKED = re.compile(f"{_FORMAT}[A-Za-z0-9]+")


def pack(value: object) -> str:
    """`value` as one word of letters and digits."""
    word = base64.b64encode(zlib.compress(_ENCODER.encode(value), 1))
    for sign, letters in _AS_LETTERS:
        word = word.replace(sign, letters)
    return _FORMAT + word.decode()


def unpack(text: str, kind: type[T]) -> T:
    word = text.removeprefix(_FORMAT).encode()
    for sign, letters in reversed(_AS_LETTERS):
        word = word.replace(letters, sign)
    return msgspec.convert(_codec.parse_json(zlib.decompress(base64.b64decode(word))), kind)


def shown(text: str, most: int = _MOST_SHOWN) -> str:
    """A copy for people and other clients, which nothing of ours reads back."""
    return _UNSTORABLE.sub("\ufffd", text[:most])


def harmless(value: Any) -> Any:
    """JSON data for the input of a task, where the server would fill in any secret it names.

    That has no escape. The gap is a plain space, since the fonts of a PDF lack the invisible ones.
    """
    match value:
        case str():
            text = shown(value, len(value))
            return text.replace("${workflow.secrets.", "$ {workflow.secrets.")
        case dict():
            return {harmless(key): harmless(item) for key, item in value.items()}
        case list():
            return [harmless(item) for item in value]
    return value
