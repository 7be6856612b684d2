"""The operations of an OpenAPI document."""

import functools
import re
from collections.abc import Collection, Iterator
from dataclasses import dataclass
from typing import Any
from urllib.parse import urljoin, urlsplit

from agentkit_client._bridges.web.document import Document, Node, Schemas
from agentkit_client._bridges.web.endpoint import Endpoint
from agentkit_client._bridges.web.operation import FORM, JSON, MULTIPART, Body, Operation, Parameter
from agentkit_client._definition.web_tools import Service
from agentkit_client.errors import DefinitionError

_METHODS = ("get", "put", "post", "delete", "options", "head", "patch", "trace")
_GAP = re.compile(r"\{([^{}]+)\}")
_ARGUMENT_NAME = re.compile(r"[A-Za-z0-9_.-]{1,64}")  # what every provider takes
# OpenAPI says to ignore the first three. The others would let a model reshape the request.
_NOT_PARAMETERS = {"accept", "content-type", "authorization"}
_NOT_PARAMETERS |= {"host", "content-length", "transfer-encoding", "connection", "cookie"}


@dataclass
class ApiOffer:
    """One operation. It is read only if it is chosen, so a fault in another does no harm."""

    document: Document
    service: Service
    endpoint: Endpoint
    method: str
    path: str
    path_item: Node

    @property
    def names(self) -> list[str]:
        derived = "_".join([self.method, *re.findall(r"[^\W_]+", self.path)])
        return [str(self._own.get("operationId") or derived), f"{self.method.upper()} {self.path}"]

    @property
    def description(self) -> str:
        texts = (str(self._own.get(key) or "").strip() for key in ("summary", "description"))
        return "\n\n".join(dict.fromkeys(filter(None, texts))) or self.names[1]

    @property
    def schema(self) -> Node:
        return self._operation.schema

    async def call(self, arguments: dict[str, Any]) -> Any:
        reply = await self.endpoint.send(self._operation.request(arguments, self.service))
        return reply.for_model()

    @property
    def _own(self) -> Node:
        return self.document.follow(self.path_item[self.method])

    @functools.cached_property
    def _operation(self) -> Operation:
        try:
            arguments = _Arguments(self.document)
            parameters = dict(map(arguments.add_parameter, self._parameters()))
            body = arguments.add_body(self.document.follow(self._own.get("requestBody")))
            return Operation(
                method=self.method.upper(),
                url=self._url(),
                parameters=parameters,
                body=body,
                schema=arguments.schema(),
            )
        except (ValueError, LookupError, TypeError, AttributeError, RecursionError) as error:
            why = error if isinstance(error, ValueError) else f"it is malformed ({error!r})"
            raise DefinitionError(
                f"the API at {self.endpoint.credentials.host} cannot offer {self.names[1]}: {why}. "
                "To leave it out, pass only="
            ) from error

    def _parameters(self) -> Iterator[Node]:
        """An operation's own replace those of its path, and a gap that neither lists is text."""
        gaps = [{"name": name, "in": "path"} for name in _GAP.findall(self.path)]
        listed = [*(self.path_item.get("parameters") or ()), *(self._own.get("parameters") or ())]
        by_place = {(p["in"], p["name"]): p for p in map(self.document.follow, gaps + listed)}
        given = [name.lower() for name in self.service.headers]
        for (place, name), parameter in by_place.items():
            is_given = place == "header" and name.lower() in (*given, *_NOT_PARAMETERS)
            if not (is_given or (place == "cookie" and "cookie" in given)):
                yield parameter

    def _url(self) -> str:
        servers = self._own.get("servers") or self.path_item.get("servers")
        server = (servers or self.document.root.get("servers") or [{"url": "/"}])[0]
        base = self.service.base_url or urljoin(
            self.service.url,
            _GAP.sub(lambda gap: str(server["variables"][gap[1]]["default"]), server["url"]),
        )
        parts = urlsplit(base)
        if parts.scheme not in ("http", "https"):
            raise ValueError("its server is not an HTTP address")
        own = urlsplit(f"/{self.path.lstrip('/')}")
        query = "&".join(filter(None, (parts.query, own.query)))
        return parts._replace(path=parts.path.rstrip("/") + own.path, query=query).geturl()


def offers_of(document: Document, service: Service, endpoint: Endpoint) -> list[ApiOffer]:
    paths = document.follow(document.root.get("paths"))
    items = {path: document.follow(item) for path, item in paths.items() if path.startswith("/")}
    return [
        ApiOffer(document, service, endpoint, method, path, item)
        for path, item in items.items()
        for method in item
        if method in _METHODS
    ]


class _Arguments:
    """Gathers an operation's parameters and body into the one object that a model writes."""

    def __init__(self, document: Document) -> None:
        self._document = document
        self._schemas = Schemas(document)
        self._properties: Node = {}
        self._required: list[str] = []

    def schema(self) -> Node:
        whole = {"type": "object", "properties": self._properties, "required": self._required}
        definitions = self._schemas.definitions
        return whole | {"$defs": definitions} if definitions else whole

    def add_parameter(self, given: Node) -> tuple[str, Parameter]:
        """Returns it with the name of its argument."""
        place, holder = given["in"], given
        if given.get("content"):
            media_type, holder = next(iter(given["content"].items()))
            given = given | {"style": "json"} if "json" in media_type else given
        schema = self._document.merged(holder.get("schema") or {"type": "string"})
        is_required = place == "path" or given.get("required") is True
        name = self._add(given["name"], place, schema, given, is_required=is_required)
        return name, self._parameter(given["name"], place, given, schema)

    def add_body(self, given: Node) -> Body | None:
        if not (content := given.get("content")):
            return None
        listed = min(
            content, key=lambda each: ("json" not in each, each != FORM, each != MULTIPART)
        )
        media_type = JSON if "*" in listed else listed.partition(";")[0].strip()
        holder, is_required = content[listed] or {}, given.get("required") is True
        schema = self._schemas.writable(self._document.merged(holder.get("schema")))
        fields = {k: self._document.merged(v) for k, v in schema.get("properties", {}).items()}
        argument = None
        if self._can_spread(schema, fields):
            for name, each in fields.items():
                self._add(name, "body", each, {}, is_required=name in schema.get("required", ()))
        else:
            argument = self._add("body", "content", schema, given, is_required=is_required)
        styles = holder.get("encoding", {})
        written = {k: self._parameter(k, "body", styles.get(k, {}), v) for k, v in fields.items()}
        files = frozenset(name for name, each in fields.items() if self._is_file(each))
        return Body(media_type, is_required, argument, written, files)

    def _can_spread(self, schema: Node, fields: Collection[str]) -> bool:
        """Whether the body's fields can be arguments of their own, with nothing lost."""
        is_plain = not any(map(schema.get, ("anyOf", "oneOf", "additionalProperties")))
        are_free = (_ARGUMENT_NAME.fullmatch(f) and f not in self._properties for f in fields)
        return is_plain and bool(fields) and all(are_free)

    def _add(self, name: str, place: str, schema: Node, given: Node, *, is_required: bool) -> str:
        if not _ARGUMENT_NAME.fullmatch(name):
            name = "_".join(_ARGUMENT_NAME.findall(name))[:50] or place
        while name in self._properties:
            name += f"_{place}"
        described = {"description": given["description"]} if given.get("description") else {}
        self._properties[name] = self._schemas.convert(schema) | described
        if is_required:
            self._required.append(name)
        return name

    def _parameter(self, name: str, place: str, given: Node, schema: Node) -> Parameter:
        style = given.get("style", "simple" if place in ("path", "header") else "form")
        takes_object = any(
            "object" in each.get("type", ()) or "properties" in each for each in self._forms(schema)
        )
        explode = given.get("explode", style == "form")
        # Documents give a version header a default, though the service insists on getting it.
        default = schema.get("default") if place == "header" else None
        return Parameter(name, place, style, explode, takes_object, default)

    def _is_file(self, schema: Node) -> bool:
        forms = (self._document.follow(each.get("items", each)) for each in self._forms(schema))
        return any(each.get("format") == "binary" or "contentMediaType" in each for each in forms)

    def _forms(self, schema: Node) -> list[Node]:
        alternatives = (*schema.get("anyOf", ()), *schema.get("oneOf", ()))
        return [schema, *map(self._document.merged, alternatives)]
