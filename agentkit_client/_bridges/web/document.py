"""An OpenAPI document: its text, its references, and its schemas as plain JSON Schema."""

import re
from typing import Any, TypeAlias
from urllib.parse import unquote

from agentkit_client import _codec
from agentkit_client._extras import needs_extra

Node: TypeAlias = dict[str, Any]

_HOLD_SCHEMAS = {"items", "prefixItems", "additionalProperties", "propertyNames", "contains"}
_HOLD_SCHEMAS |= {"allOf", "anyOf", "oneOf", "not", "if", "then", "else"}
_NAME_SCHEMAS = {"properties", "patternProperties", "dependentSchemas"}
_NOT_FOR_MODELS = {"nullable", "discriminator", "xml", "externalDocs", "$defs", "$id", "$schema"}
# YAML 1.2, which OpenAPI asks for. PyYAML's own rules make a date of 2022-06-28 and false of NO.
_YAML_SCALARS = {
    "null": "~|null|Null|NULL|",
    "bool": "true|True|TRUE|false|False|FALSE",
    "int": "-?(0|[1-9][0-9]*)",
    "float": r"-?(0|[1-9][0-9]*)(\.[0-9]+)?([eE][-+]?[0-9]+)?",
    "merge": "<<",
}


class Document:
    """Raises `ValueError` for a file that is not OpenAPI 3."""

    def __init__(self, data: bytes) -> None:
        text = data.decode("utf-8-sig", "replace")
        try:
            root = _codec.parse_json(text)
        except ValueError:
            root = _parse_yaml(text)
        if isinstance(root, dict) and "swagger" in root:
            raise ValueError("it is Swagger 2: convert it to OpenAPI 3")
        if not (isinstance(root, dict) and str(root.get("openapi")).startswith("3")):
            raise ValueError("it is not an OpenAPI 3 document")
        self.root: Node = root

    def follow(self, node: Any) -> Node:
        """What `node` refers to, with its own other keys on top."""
        followed = []
        while isinstance(node, dict) and "$ref" in node:
            if (reference := node["$ref"]) in followed:
                raise ValueError(f"{reference!r} refers to itself")
            followed.append(reference)
            node = self._at(reference) | {k: v for k, v in node.items() if k != "$ref"}
        return node if isinstance(node, dict) else {}

    def merged(self, schema: Any) -> Node:
        """A schema with the parts of its `allOf` joined, so that its properties can be read."""
        own = dict(self.follow(schema))
        whole: Node = {}
        for part in (*map(self.merged, own.pop("allOf", ())), own):
            properties = dict(whole.get("properties", {}))
            for name, each in part.get("properties", {}).items():
                properties[name] = (
                    {"allOf": [properties[name], each]} if name in properties else each
                )
            joined = {"properties": properties, "required": _required(whole) + _required(part)}
            whole |= part | {key: value for key, value in joined.items() if value}
        return whole

    def _at(self, reference: str) -> Node:
        if not reference.startswith("#/"):
            raise ValueError(f"it refers to another file, {reference!r}: bundle it into one")
        node: Any = self.root
        try:
            for token in unquote(reference).split("/")[1:]:
                key = token.replace("~1", "/").replace("~0", "~")
                node = node[int(key) if isinstance(node, list) else key]
        except (LookupError, TypeError, ValueError):
            raise ValueError(f"it refers to {reference!r}, which is not there") from None
        return node if isinstance(node, dict) else {}


class Schemas:
    """Converts the schemas of one tool, and gathers in `definitions` those that they refer to."""

    def __init__(self, document: Document) -> None:
        self.definitions: Node = {}
        self._document = document
        self._names: dict[str, str] = {}

    def convert(self, schema: Any) -> Any:
        if isinstance(schema, list):
            return [self.convert(each) for each in schema]
        if not isinstance(schema, dict):
            return schema
        plain: Node = {}
        for key, value in self.writable(schema).items():
            if key in _HOLD_SCHEMAS:
                plain[key] = self.convert(value)
            elif key in _NAME_SCHEMAS:
                plain[key] = {name: self.convert(each) for name, each in value.items()}
            elif key == "$ref":
                plain[key] = self._define(value)
            elif key not in _NOT_FOR_MODELS and not key.startswith("x-"):
                plain[key] = value
        _modernize(plain)
        return _or_null(plain) if schema.get("nullable") is True else plain

    def writable(self, schema: Node) -> Node:
        """Without the properties that only the service sets."""
        given = schema.get("properties", {})
        fixed = {
            name for name, each in given.items() if self._document.follow(each).get("readOnly")
        }
        kept = {
            "properties": {name: each for name, each in given.items() if name not in fixed},
            "required": [name for name in dict.fromkeys(_required(schema)) if name not in fixed],
        }
        others = {key: value for key, value in schema.items() if key not in kept}
        return others | {key: value for key, value in kept.items() if value}

    def _define(self, reference: str) -> str:
        if reference not in self._names:
            name = re.sub(r"\W", "_", reference.rpartition("/")[2])
            while name in self.definitions:
                name += "_"
            self._names[reference], self.definitions[name] = name, {}  # it may refer to itself
            self.definitions[name] = self.convert(self._document.follow({"$ref": reference}))
        return f"#/$defs/{self._names[reference]}"


def _required(schema: Node) -> list[str]:
    """Authors also write `required: true` on a property, where it means nothing."""
    return names if isinstance(names := schema.get("required"), list) else []


def _modernize(schema: Node) -> None:
    """Rewrites the keywords of OpenAPI 3.0 for which providers refuse a schema."""
    for flag, bound in (("exclusiveMinimum", "minimum"), ("exclusiveMaximum", "maximum")):
        if isinstance(schema.get(flag), bool) and schema.pop(flag) and bound in schema:
            schema[flag] = schema.pop(bound)
    if "example" in schema:
        schema["examples"] = [schema.pop("example")]


def _or_null(schema: Node) -> Node:
    if isinstance(schema.get("type"), str) and "enum" not in schema:
        return schema | {"type": [schema["type"], "null"]}
    return {"anyOf": [schema, {"type": "null"}]}


def _parse_yaml(text: str) -> Any:
    with needs_extra("openapi"):
        import yaml

    class Loader(yaml.CSafeLoader):
        yaml_implicit_resolvers = {}

    for tag, pattern in _YAML_SCALARS.items():
        Loader.add_implicit_resolver(f"tag:yaml.org,2002:{tag}", re.compile(f"({pattern})$"), None)
    try:
        return _codec.to_json(yaml.load(text, Loader))  # which makes text of a key such as 200
    except (yaml.YAMLError, TypeError) as error:
        raise ValueError(f"it is neither JSON nor YAML: {error}") from None
