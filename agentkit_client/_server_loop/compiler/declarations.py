"""Types as the server's loop is told of them, and as the names that servers store hash them."""

import contextlib
import inspect
import json
from collections.abc import Mapping
from typing import Any

import msgspec

from agentkit_client import _codec
from agentkit_client._codec.repairs import Schema, rewritten, types_of
from agentkit_client._codec.stand_ins import flattened
from agentkit_client._definition.escaping import wire_schema
from agentkit_client._definition.parameters import annotated_part
from agentkit_client._definition.signature import Signature, object_of, with_default
from agentkit_client._definition.tool import Tool


def as_written(tool: Tool[..., Any], arguments: Mapping[str, Any]) -> dict[str, Any]:
    """The server parses any string that holds JSON, which is undone where a string is wanted."""

    def change(value: Any, options: list[Schema]) -> Any:
        kinds = {kind for option in options for kind in types_of(option)}
        own = "object" if isinstance(value, dict) else "array" if isinstance(value, list) else None
        return _codec.to_text(value) if own and own not in kinds and "string" in kinds else value

    return dict(rewritten(dict(arguments), tool.signature.schema, change))


def without_references(schema: Schema) -> Schema:
    """The server follows an answer's references without end, so they become descriptions."""

    def cut(node: Schema) -> Schema:
        node.pop("$defs", None)
        if isinstance(reference := node.get("$ref"), str):
            return {"description": f"Another {reference.split('/')[-1]}, of the same form"}
        return node

    return dict(json.loads(json.dumps(schema), object_hook=cut))


def name_basis(tool: Tool[..., Any]) -> tuple[str, Schema]:
    """Its description and schema as 0.1.0 made them, or 0.2.0 for a tool which that refused."""
    docstring = inspect.getdoc(annotated_part(tool.function)) or tool.name
    schema = tool.signature.schema
    if isinstance(tool.signature, Signature):
        schema = json.loads(json.dumps(schema), object_hook=_unmarked)
        parameters = {
            name: (with_default(first, default), default is inspect.Parameter.empty)
            for name, (kind, default) in tool.signature.written.items()
            if (first := first_schema(kind)) is not None
        }
        if len(parameters) == len(tool.signature.written):
            schema = object_of(parameters)
    return tool.options.get("description", docstring), wire_schema(schema)


def first_schema(annotation: Any) -> Schema | None:
    """As 0.1.0 made it, if it could."""
    with contextlib.suppress(TypeError, NameError, RecursionError):
        return flattened(msgspec.json.schema(annotation, schema_hook=_model_schema))
    return None


def _model_schema(kind: Any) -> Schema:
    if not hasattr(kind, "model_json_schema"):
        raise TypeError(kind)
    return flattened(kind.model_json_schema())


def _unmarked(node: Schema) -> Schema:
    """Those releases did not mark pydantic's decimals."""
    if "anyOf" in node and node.get("format") == "decimal":
        del node["format"]
    return node
