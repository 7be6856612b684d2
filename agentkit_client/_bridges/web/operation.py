"""Turning a model's arguments into the one request that they may make."""

import re
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field
from functools import partial
from typing import Any, Self
from urllib.parse import quote, unquote, urlsplit

import aiohttp
from yarl import URL

from agentkit_client._bridges.web.endpoint import Request
from agentkit_client._codec import to_text
from agentkit_client._codec.repairs import options_of
from agentkit_client._definition.web_tools import PLACEHOLDER, WITHOUT_BODY, Service

JSON = "application/json"
FORM = "application/x-www-form-urlencoded"
MULTIPART = "multipart/form-data"

_DELIMITERS = {"spaceDelimited": "%20", "pipeDelimited": "%7C"}
_escape = partial(quote, safe="")


@dataclass(frozen=True)
class Parameter:
    """One value of a request, in the styles that OpenAPI defines.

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
            return [escape(_as_json(value))]
        if self._spreads(value):
            between = "=" if self.explode else ","
            pairs = ((key, item) for key, item in value.items() if item is not None)
            return [escape(key) + between + escape(to_text(item)) for key, item in pairs]
        return [escape(to_text(item)) for item in (value if isinstance(value, list) else [value])]


def _as_json(value: Any) -> str:
    """Unlike `to_text`, it quotes a string."""
    return to_text([value])[1:-1]


def _nested(name: str, value: Any) -> Iterator[tuple[str, str]]:
    if isinstance(value, dict | list):
        for key, item in value.items() if isinstance(value, dict) else enumerate(value):
            yield from _nested(f"{name}[{key}]", item)
    elif value is not None:
        yield name, to_text(value)


@dataclass(frozen=True)
class Body:
    """A request's body.

    Attributes:
        argument: The argument that is the whole body. Without one, it is made of all those that
            are not parameters.
        fields: How a form's fields are written.
        files: The fields that are uploaded as files.
    """

    media_type: str = JSON
    is_required: bool = True
    argument: str | None = None
    fields: Mapping[str, Parameter] = field(default_factory=dict)
    files: frozenset[str] = frozenset()

    def payload(self, arguments: dict[str, Any]) -> aiohttp.Payload | None:
        if not (arguments or self.is_required):
            return None
        value: Any = arguments if self.argument is None else arguments[self.argument]
        if self.media_type in (FORM, MULTIPART):
            if not isinstance(value, dict):
                raise ValueError(f"{self.argument!r} must be an object")
            value = {name: item for name, item in value.items() if item is not None}
        if self.media_type == MULTIPART:
            return self._multipart(value)
        if self.media_type == FORM:
            written = (
                self.fields.get(k, Parameter(k, "body")).in_query(v) for k, v in value.items()
            )
            text = "&".join(pair for pairs in written for pair in pairs)
        else:
            text = _as_json(value) if "json" in self.media_type else to_text(value)
        return aiohttp.BytesPayload(text.encode(), content_type=self.media_type)

    def _multipart(self, values: dict[str, Any]) -> aiohttp.Payload:
        form = aiohttp.FormData(default_to_multipart=True)
        for name, value in values.items():
            for item in value if isinstance(value, list) else [value]:
                form.add_field(name, to_text(item), filename=name if name in self.files else None)
        return form()


@dataclass(frozen=True, kw_only=True)
class Operation:
    """A request with gaps.

    Attributes:
        url: It has `{name}` for each parameter whose place is `path`.
        parameters: By the names of their arguments.
        schema: Of the arguments.
    """

    method: str
    url: str
    parameters: Mapping[str, Parameter]
    body: Body | None
    schema: dict[str, Any]

    @classmethod
    def of_http_tool(cls, service: Service, schema: dict[str, Any]) -> Self:
        in_url = PLACEHOLDER.findall(service.url)
        parameters = {name: Parameter(name, "path") for name in in_url}
        others = [name for name in schema["properties"] if name not in in_url]
        body = None
        if service.method in WITHOUT_BODY:
            parameters |= {name: Parameter(name, "query") for name in others}
        else:
            body = Body()
        return cls(
            method=service.method, url=service.url, parameters=parameters, body=body, schema=schema
        )

    def request(self, arguments: Mapping[str, Any], service: Service) -> Request:
        """Raises `ValueError` for arguments that cannot be sent."""
        rest = {name: value for name, value in arguments.items() if name not in self.parameters}
        self._refuse_unknown(rest)
        gaps, query, headers, cookies = {}, [], {}, []
        for name, parameter in self.parameters.items():
            if (value := arguments.get(name, parameter.default)) is None:
                if parameter.place == "path":
                    raise ValueError(f"{name!r} is part of the URL, and cannot be null")
                continue
            if parameter.takes_object and isinstance(value, dict):
                self._refuse_other_names(name, value)
            if parameter.place == "path":
                gaps[parameter.name] = parameter.in_path(value)
            elif parameter.place == "header":
                headers[parameter.name] = parameter.in_header(value)
            elif parameter.place == "cookie":
                cookies += parameter.in_query(value)
            else:
                query += parameter.in_query(value)
        if cookies:
            headers["Cookie"] = "; ".join(cookies)
        url = self._url(gaps, query, allow_slashes=service.allow_slashes)
        return Request(self.method, url, headers, self.body.payload(rest) if self.body else None)

    def _refuse_unknown(self, rest: Mapping[str, Any]) -> None:
        """A service may well act on a field that the tool's author chose not to offer."""
        known = self.schema["properties"]
        lists_no_field = known.keys() <= self.parameters.keys()
        is_open = self.body and self.schema.get("additionalProperties", lists_no_field)
        if not is_open and (unknown := rest.keys() - known.keys()):
            raise ValueError(f"there is no argument {min(unknown)!r}, only: {', '.join(known)}")

    def _refuse_other_names(self, name: str, value: Mapping[str, Any]) -> None:
        """An object's keys become names in the request, where one could stand for any other."""
        forms = list(options_of([self.schema["properties"][name]], self.schema))
        declared = {key for each in forms for key in each.get("properties", ())}
        is_open = not declared or any(each.get("additionalProperties") for each in forms)
        taken = {each.name for each in self.parameters.values()} | set(URL(self.url).query)
        for key in value.keys() - declared:
            if not is_open or key in taken:
                raise ValueError(f"{name!r} cannot have the key {key!r}")

    def _url(self, gaps: Mapping[str, str], query: list[str], *, allow_slashes: bool) -> URL:
        parts = urlsplit(self.url)
        segments = []
        for template in parts.path.split("/"):
            segments.append(_filled(template, gaps))
            if "{" in template:
                _check_segment(segments[-1], template, allow_slashes=allow_slashes)
        text = "&".join(filter(None, [_filled(parts.query, gaps), *query]))
        origin = URL(f"{parts.scheme}://{parts.netloc}")
        return URL(f"{origin}{'/'.join(segments)}{'?' if text else ''}{text}", encoded=True)


def _filled(template: str, gaps: Mapping[str, str]) -> str:
    """What the author has escaped already is not escaped again."""
    return "".join(
        gaps[piece[1:-1]]
        if piece.startswith("{") and piece[1:-1] in gaps
        else quote(re.sub("%(?![0-9A-Fa-f]{2})", "%25", piece), safe="%/?:@!$&'()*+,;=")
        for piece in re.split(r"(\{[^{}]+\})", template)
    )


def _check_segment(segment: str, template: str, *, allow_slashes: bool) -> None:
    """Escaping is not enough: many servers turn %2F into a slash before they choose the route."""
    pieces = re.split(r"[/\\]", unquote(segment))
    if len(pieces) > unquote(template).count("/") + 1 and not allow_slashes:
        raise ValueError(f"{template} is one segment of the URL's path, and cannot hold a slash")
    if any(piece.partition(";")[0] in (".", "..") or not piece for piece in pieces):
        raise ValueError(f"{template} is part of the URL's path, and cannot be empty, '.' or '..'")
