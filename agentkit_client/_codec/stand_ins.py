"""Classes that take the place of types which msgspec cannot read, and msgspec's hooks for them."""

import dataclasses
import functools
import math
from collections.abc import Callable
from decimal import Decimal
from typing import Any

import msgspec

from agentkit_client._codec.repairs import has_other_tag, rewritten
from agentkit_client._codec.writing import encode

Schema = dict[str, Any]


def stand_in(schema: Callable[[], Schema], load: Callable[[Any], Any]) -> type:
    return _StandIn("StandIn", (), {"schema": schema, "load": load})


def load(data: object, kind: Any, *, strict: bool = False) -> Any:
    return msgspec.json.decode(encode(data), type=kind, strict=strict, dec_hook=_load)


def describe(kind: Any) -> Schema:
    return flattened(msgspec.json.schema(kind, schema_hook=_describe))


def flattened(schema: Schema) -> Schema:
    """With each definition in the place of its references, unless it holds itself."""
    definitions = schema.pop("$defs", {})
    recursive: Schema = {}

    def expand(node: Any, within: tuple[str, ...]) -> Any:
        if isinstance(node, list):
            return [expand(item, within) for item in node]
        if not isinstance(node, dict):
            return node
        if isinstance(node.get("$defs"), dict):  # a nested recursive model: lift them to the top
            recursive.update(node.pop("$defs"))
        name = str(node.get("$ref")).removeprefix("#/$defs/")
        if name not in definitions:
            return {key: expand(value, within) for key, value in node.items()}
        if name in within:
            recursive.update(definitions)
            return node
        siblings = {key: value for key, value in node.items() if key != "$ref"}
        return expand(definitions[name], (*within, name)) | siblings

    flat: Schema = expand(schema, ())
    return flat | {"$defs": recursive} if recursive else flat


class Named:
    """A class or an alias. What it stands for is set later, so that this may refer to it."""

    annotation: Any
    build: Callable[[Any], Any]

    def __init__(self, name: str) -> None:
        self._name = name
        self._entries = 0

    def schema(self) -> Schema:
        reference: Schema = {"$ref": f"#/$defs/{self._name}"}
        self._entries += 1
        if self._entries > 1:
            return reference
        schema = describe(self.annotation)
        holds_itself, self._entries = self._entries > 1, 0
        if not holds_itself:
            return schema
        definitions = schema.pop("$defs", {})
        return reference | {"$defs": definitions | {self._name: schema}}

    def load(self, value: object) -> Any:
        return self.build(load(value, self.annotation))


@dataclasses.dataclass
class Alternatives:
    """A union that no tag tells apart. The option that loses the least of a value gets it."""

    options: list[Any]
    ranks: list[int]

    def schema(self) -> Schema:
        return {"anyOf": [describe(option) for option in self.options]}

    def load(self, value: object) -> Any:
        counts = [_key_counts(value, schema) for _, schema in self._described]
        most_known, problems = max(known for known, _ in counts), []
        # A Refund with a bad amount is an error, and not a Cancel, which has no amount.
        attempts = [
            (lost, strict, *self._described[place])
            for strict in (True, False)
            for place, (known, lost) in enumerate(counts)
            if known == most_known or not (lost or known < 0 < most_known)
        ]
        hopeless: list[Schema] = []
        for _, strict, option, schema in sorted(attempts, key=lambda attempt: attempt[0]):
            if any(schema is each for each in hopeless):
                continue
            try:
                return self._unspoiled(value, load(value, option, strict=strict))
            except msgspec.ValidationError as error:
                # A stand-in is lenient already, and asking twice at each depth would take ages.
                if not strict or error.__cause__:
                    hopeless.append(schema)
                    problems.append(": ".join(filter(None, [schema.get("title"), str(error)])))
        raise ValueError(f"it fits none of its types ({'; '.join(problems)})")

    def _unspoiled(self, value: object, loaded: Any) -> Any:
        """A code such as "007" stays text where text is allowed, since 7 would lose part of it."""
        is_rewritten = isinstance(loaded, Decimal) and str(loaded) != value
        return value if is_rewritten and isinstance(value, str) and str in self.options else loaded

    @functools.cached_property
    def _described(self) -> list[tuple[Any, Schema]]:
        ranked = sorted(zip(self.ranks, self.options, strict=True), key=lambda pair: pair[0])
        return [(option, describe(option)) for _, option in ranked]


def _key_counts(data: object, schema: Schema) -> tuple[float, int]:
    """How many keys with a value, at any depth, the schema has a field for, and would drop.

    The first is negative if a tag shows that the data is of another class.
    """
    known, lost = 0.0, 0

    def count(value: Any, options: list[Schema]) -> Any:
        nonlocal known, lost
        classes = [option for option in options if "properties" in option]
        if classes and isinstance(value, dict):
            keys = {key for key, item in value.items() if item is not None}
            unknown = keys.difference(*(each["properties"] for each in classes))
            is_ruled_out = all(has_other_tag(each, value) for each in classes)
            known += -math.inf if is_ruled_out else len(keys - unknown)
            lost += 0 if any(each.get("additionalProperties") for each in options) else len(unknown)
        return value

    rewritten(data, schema, count)
    return known, lost


class _StandIn(type):
    def __instancecheck__(cls, instance: object) -> bool:
        return True  # msgspec checks that a hook returns what it was asked for


def _load(kind: Any, value: object) -> Any:
    return kind.load(value)


def _describe(kind: Any) -> Any:
    if not isinstance(kind, _StandIn):
        raise TypeError(f"{kind.__name__} has no JSON form")
    return flattened(vars(kind)["schema"]())
