"""Files and their URLs, sorted into what a model takes and what it gets as text."""

import base64
import mimetypes
from collections.abc import Collection, Iterator, Sequence
from email.message import Message
from typing import NamedTuple
from urllib.parse import unquote_to_bytes, urlsplit

from agentkit_client.models._messages import File
from agentkit_client.models._providers import PDF

_TEXT_ENDINGS = ("/json", "+json", "/xml", "+xml", "/yaml", "/x-yaml")
# Any other ending of a URL, such as `.php`, says nothing of what comes from there.
_SHOWN_BEGINNINGS = ("image/", "audio/", "video/", "text/", "application/vnd.")
_SHOWN_ENDINGS = (*_TEXT_ENDINGS, "/pdf", "/msword", "/zip")


class Attachment(NamedTuple):
    """A file that the model takes. It has either `base64` or `link`."""

    media_type: str
    name: str = "document.pdf"
    base64: str = ""
    link: str = ""

    @property
    def is_image(self) -> bool:
        return self.media_type.startswith("image/")

    @property
    def url(self) -> str:
        return self.link or f"data:{self.media_type};base64,{self.base64}"


def parts_of(
    text: str, media: Sequence[File | str], taken: Collection[str], *, pdf_links: bool = True
) -> Iterator[str | Attachment]:
    if text:
        yield text
    for each in media:
        if isinstance(each, File):
            yield _file(each, taken)
        elif (url := each.strip()).startswith("data:"):
            yield _file(_inside(url), taken)
        else:
            yield _link(url, taken if pdf_links else set(taken) - {PDF})


def _file(file: File, taken: Collection[str]) -> str | Attachment:
    declared = Message()
    declared["Content-Type"] = file.media_type
    kind = file.media_type.partition(";")[0].strip().lower().replace("image/jpg", "image/jpeg")
    label = f"file {file.name!r}" if file.name else "file"
    if kind in taken:
        attachment = Attachment(kind, base64=base64.b64encode(file.data).decode())
        return attachment._replace(name=file.name) if file.name else attachment
    if kind.startswith("text/") or kind.endswith(_TEXT_ENDINGS):
        try:
            text = file.data.decode(declared.get_content_charset() or "utf-8", errors="replace")
        except LookupError:
            return f"[A {label} was left out: the charset of {file.media_type} is unknown.]"
        return f"[The {label}, of type {kind}:]\n{text}"
    return f"[A {label} of {len(file.data)} bytes was left out: this model cannot take {kind}.]"


def _link(url: str, taken: Collection[str]) -> str | Attachment:
    """A URL that does not show its type is taken for an image's."""
    kind = mimetypes.guess_type(urlsplit(url).path)[0] or ""
    if not (kind.startswith(_SHOWN_BEGINNINGS) or kind.endswith(_SHOWN_ENDINGS)):
        kind = "image/png"
    if kind in taken:
        return Attachment(kind, link=url)
    return f"[The file at {url} was left out: this model cannot take it.]"


def _inside(data_url: str) -> File:
    heading, _, content = data_url.removeprefix("data:").partition(",")
    data = unquote_to_bytes(content)
    return File(base64.b64decode(data) if heading.endswith(";base64") else data, heading)
