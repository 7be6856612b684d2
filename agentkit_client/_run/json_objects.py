"""The JSON objects that users attach to a run: context, state and answers."""

from collections.abc import Mapping
from typing import Any

from agentkit_client import _codec
from agentkit_client.errors import DefinitionError

MAX_DEPTH = 100  # Python's copying and the servers' parsers give out at a few hundred levels


def json_object(name: str, value: Mapping[str, Any]) -> dict[str, Any]:
    """A copy of `value` as plain JSON data, or a `DefinitionError` about `name`."""
    try:
        data = dict(_codec.to_json(dict(value)))
    except (TypeError, ValueError) as error:
        raise DefinitionError(f"{name} must be a mapping of JSON data: {error}") from error
    except RecursionError:
        raise _too_deep(name) from None
    level: list[Any] = [data]
    for _ in range(MAX_DEPTH):
        items = (each.values() if isinstance(each, dict) else each for each in level)
        level = [item for group in items for item in group if isinstance(item, dict | list)]
        if not level:
            return data
    raise _too_deep(name)


def _too_deep(name: str) -> DefinitionError:
    return DefinitionError(f"{name} is nested more than {MAX_DEPTH} levels deep")
