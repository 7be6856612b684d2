"""Users' Python types to and from JSON. Parameters and answers take the same path."""

from collections.abc import Mapping
from typing import Any

import msgspec

from agentkit_client._codec import repairs, stand_ins
from agentkit_client._codec.adapting import Adapter
from agentkit_client._codec.writing import parse_json, sendable, to_json, to_text, unsent

__all__ = ["parse_json", "sendable", "to_json", "to_text", "unsent"]


class Reader:
    """Reads one type. Raises `TypeError` or `NameError` if JSON cannot carry it.

    Args:
        scope: Local names that the annotations of a class's fields may use.
    """

    def __init__(self, annotation: Any, scope: Mapping[str, Any] | None = None) -> None:
        self._type = Adapter(scope or {}).adapt(annotation)
        self.schema = stand_ins.describe(self._type)

    def read(self, data: object) -> Any:
        """Raises `msgspec.ValidationError`."""
        try:
            data = repairs.with_exact_decimals(data, self.schema)
            try:
                return stand_ins.load(data, self._type)
            except msgspec.ValidationError:
                if (repaired := repairs.without_forbidden_nulls(data, self.schema)) == data:
                    raise
                return stand_ins.load(repaired, self._type)
        except (RecursionError, UnicodeError) as error:
            raise msgspec.ValidationError("it is nested too deeply, or is not Unicode") from error
        except msgspec.ValidationError:
            raise
        except Exception as error:  # from a class's own check, such as an `assert`
            raise msgspec.ValidationError(f"its check raised {error!r}") from error


def schema_of(annotation: Any) -> dict[str, Any]:
    """It has no references, unless the type holds itself."""
    return Reader(annotation).schema


def from_json(data: object, annotation: Any) -> Any:
    return Reader(annotation).read(data)
