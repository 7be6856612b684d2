"""What the providers' formats have in common, for a scripted model."""

import hashlib
import re
import uuid
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import msgspec

from agentkit_client import _codec
from agentkit_client.testing._model_request import ModelRequest, RequestBuilder
from agentkit_client.testing._script import Reply

Json = dict[str, Any]


class Piece(Json):
    """A frame that carries one word of the reply, where other frames open or close a part."""


class Format(NamedTuple):
    read: Callable[[Json, RequestBuilder], ModelRequest]
    whole: Callable[[str, Reply], Json]
    frames: Callable[[str, Reply], Iterator[Json]]
    last_line: bytes = b""


def words(text: str) -> list[str]:
    return re.findall(r"\s*\S+|\s+", text)


def text_of(content: Any) -> str:
    if isinstance(content, list):
        return "".join(part.get("text") or "" for part in content)
    return _codec.to_text(content or "")


def parsed(text: str, otherwise: Any) -> Any:
    try:
        return msgspec.json.decode(text)
    except msgspec.DecodeError:
        return otherwise


def signature(thinking: str) -> str:
    return hashlib.sha256(ascii(thinking).encode()).hexdigest()


def read_signed(request: RequestBuilder, thinking: str, signed: str | None) -> None:
    request.thinking(thinking)
    if signed != signature(thinking):
        request.faults.append("the signature of some thinking is missing, or does not fit it")


def new_id(prefix: str) -> str:
    return f"{prefix}_{uuid.uuid4().hex}"
