"""An argument as part of a URL, a header or a form, in the styles that OpenAPI defines."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from typing import Any
from urllib.parse import quote

from agentkit_client._codec import to_text

_escape = partial(quote, safe="")
_DELIMITERS = {"spaceDelimited": "%20", "pipeDelimited": "%7C"}


@dataclass(frozen=True)
class Parameter:
    """One value of a request.

    Attributes:
        place: `path`, `query`, `header`, `cookie` or `body`.
        style: One of OpenAPI's, or `json`.
        takes_object: Whether an object's keys may become names in the request. If not, an object
            is sent as JSON, so that a model adds no name that the service did not ask for.
        default: Sent if the model gives no value.
    """

    name: str
    place: str
    style: str = "form"
    explode: bool = True
    takes_object: bool = False
    default: Any = None

    def in_path(self, value: Any) -> str:
        if self.style == "matrix":
            return "".join(f";{pair}" for pair in self.in_query(value))
        if self.style == "label":
            return "." + ("." if self.explode else ",").join(self._items(value, _escape))
        return ",".join(self._items(value, _escape))

    def in_query(self, value: Any) -> list[str]:
        """Each as `name=value`. Cookies and forms are written the same way."""
        name = _escape(self.name)
        if self.style == "deepObject":
            return [f"{_escape(key)}={_escape(text)}" for key, text in _nested(self.name, value)]
        items = self._items(value, _escape)
        if not self.explode:
            return [f"{name}={_DELIMITERS.get(self.style, ',').join(items)}"] if items else []
        return items if self._spreads(value) else [f"{name}={item}" for item in items]

    def in_header(self, value: Any) -> str:
        text = ",".join(self._items(value, str))
        if not text.isprintable():
            raise ValueError(f"{self.name!r} is a header, and cannot hold a control character")
        return text

    def _spreads(self, value: Any) -> bool:
        return self.takes_object and self.style != "json" and isinstance(value, dict)

    def _items(self, value: Any, escape: Callable[[str], str]) -> list[str]:
        if self.style == "json":
            return [escape(as_json(value))]
        if self._spreads(value):
            between = "=" if self.explode else ","
            pairs = ((key, item) for key, item in value.items() if item is not None)
            return [escape(key) + between + escape(to_text(item)) for key, item in pairs]
        return [escape(to_text(item)) for item in (value if isinstance(value, list) else [value])]


def as_json(value: Any) -> str:
    """Unlike `to_text`, it quotes a string."""
    return to_text([value])[1:-1]


def _nested(name: str, value: Any) -> Iterator[tuple[str, str]]:
    if isinstance(value, dict | list):
        for key, item in value.items() if isinstance(value, dict) else enumerate(value):
            yield from _nested(f"{name}[{key}]", item)
    elif value is not None:
        yield name, to_text(value)
