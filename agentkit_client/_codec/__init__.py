"""Users' Python types to and from JSON. Parameters and answers take the same path."""

from agentkit_client._codec.reading import Reader, from_json, schema_of
from agentkit_client._codec.writing import parse_json, sendable, to_json, to_text, unsent

__all__ = [
    "Reader",
    "from_json",
    "parse_json",
    "schema_of",
    "sendable",
    "to_json",
    "to_text",
    "unsent",
]
