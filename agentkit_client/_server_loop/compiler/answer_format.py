"""How a model is asked for an answer of the agent's `output_type`."""

from typing import Any

from agentkit_client import _codec


def answer_request(schema: dict[str, Any]) -> str:
    """It ends with the answer's outline: a small model that is shown only a schema repeats it."""
    request = f"Your final answer must fit this JSON Schema: {_codec.to_text(schema)}\n"
    definitions = schema.get("$defs", {})
    top = definitions.get(schema.get("$ref", "").rpartition("/")[2], schema)
    outline = ", ".join(f'"{key}": ...' for key in top.get("properties", ()))
    form = f", in this form: {{{outline}}}" if outline else "."
    return f"{request}Write it as JSON alone{form}"
