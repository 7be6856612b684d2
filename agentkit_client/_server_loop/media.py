"""Images and documents for a model, in the form that the server takes."""

import base64
import os
from collections.abc import Sequence

import anyio

from agentkit_client._run.start_options import Media
from agentkit_client._server_loop.compiler.loop.amendment import MOST_BYTES
from agentkit_client.errors import DefinitionError

_SIGNATURES = {b"\x89PNG": "png", b"\xff\xd8\xff": "jpeg", b"GIF8": "gif", b"RIFF": "webp"}
_BY_URL = "put it at a URL that the server can download, and pass that"


async def wire_media(media: Media | Sequence[Media]) -> list[str]:
    """A URL stays as it is, and an image of this process becomes a `data:` URL."""
    items = [media] if isinstance(media, str | bytes | os.PathLike) else media
    urls = [each if isinstance(each, str) else await _data_url(each) for each in items]
    if (size := sum(map(len, filter(is_inline, urls)))) > MOST_BYTES:
        raise DefinitionError(
            f"the media take {size} bytes as text, and the server can hold {MOST_BYTES}: "
            f"make each image smaller, or {_BY_URL}"
        )
    return urls


def is_inline(url: str) -> bool:
    return url.startswith("data:")


async def _data_url(image: os.PathLike[str] | bytes) -> str:
    if isinstance(image, os.PathLike):
        try:
            path = await anyio.Path(image).expanduser()
            content, name = await path.read_bytes(), repr(str(image))
        except OSError as error:
            raise DefinitionError(f"media cannot be read: {error}") from error
    elif isinstance(image, bytes):
        content, name = image, "given as bytes"
    else:
        raise DefinitionError(f"media takes a URL, a Path or bytes, not {type(image).__name__}")
    for signature, kind in _SIGNATURES.items():
        if content.startswith(signature) and (kind != "webp" or content[8:12] == b"WEBP"):
            return f"data:image/{kind};base64,{base64.b64encode(content).decode()}"
    raise DefinitionError(f"media {name} is no PNG, JPEG, GIF or WebP image: {_BY_URL}")
