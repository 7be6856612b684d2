"""Checking the calls of a reply, as `loop/calls.js` does."""

import re
from collections.abc import Iterator, Mapping
from typing import Any

import msgspec

from agentkit_client.testing._stub.state import Json

_MARKED = re.compile(r"TEXT:\s*[\[{]")
_CUT = "The call was not made: your reply was cut at its token limit. Send less at once."
_DAMAGED = (
    'The call was not made. Call {} again now, and begin the string in "{}" with TEXT: as in '
    '"TEXT:[1, 2]". A string that looks like JSON is damaged without that mark. The tool gets the '
    "exact string, without the mark."
)


class CallChecker:
    """Gives each call of a conversation an id of its own, and an `error` if it must not run."""

    def __init__(self, schemas: Mapping[str, Any], used_ids: set[str]) -> None:
        self._schemas = schemas
        self._used_ids = used_ids
        self._knows_marker = False

    def checked(self, call: Json, *, is_cut: bool) -> Json:
        call_id = given_id = call["taskReferenceName"]
        count = 1
        while call_id in self._used_ids:
            call_id = f"{given_id}_{(count := count + 1)}"
        self._used_ids.add(call_id)
        reference = re.sub(r"[^A-Za-z0-9-]+", "_", given_id).strip("_") or "call"
        written = {key: value for key, value in call["inputParameters"].items() if key != "method"}
        named = {"taskReferenceName": reference, "id": call_id, "name": call["name"]}
        arguments = self._arguments(call["name"], written)
        return named | arguments | ({"error": _CUT} if is_cut else {})

    def _arguments(self, name: str, written: Json) -> Json:
        if isinstance(raw := written.get("__raw__"), str):
            return _from_relay(raw[1:])
        schema = self._schemas.get(name)
        if changed := list(_changed(written, schema, schema, ())):
            self._knows_marker = True
            error = _DAMAGED.format(name, '", "'.join(changed))
            return {"inputParameters": written, "error": error}
        meant = _unmarked(written) if self._knows_marker else written
        return {"inputParameters": meant} | ({} if meant == written else {"written": written})


def _from_relay(text: str) -> Json:
    """The relay passes the arguments on as one string, which the server leaves alone."""
    try:
        return {"inputParameters": msgspec.json.decode(text, type=Json)}
    except msgspec.DecodeError:
        error = "The call was not made: its arguments must be one JSON object. Send it again."
        return {"inputParameters": {}, "written": {"unreadable_arguments": text}, "error": error}


def _changed(value: Any, schema: Any, root: Any, path: tuple[str, ...]) -> Iterator[str]:
    """Where there is data though the tool wants text, which shows that the server parsed it."""
    if not isinstance(value, dict | list):
        return
    options, kind = _options(schema, root), "array" if isinstance(value, list) else "object"
    fitting = next((each for each in options if _allows(each, kind)), None)
    if fitting is None:
        yield from [".".join(path)] if any(_allows(each, "string") for each in options) else ()
    elif isinstance(value, list):
        first = dict(enumerate(fitting.get("prefixItems", ())))
        for index, item in enumerate(value):
            part = first.get(index, fitting.get("items"))
            yield from _changed(item, part, root, (*path, str(index)))
    else:
        for key, item in value.items():
            part = fitting.get("properties", {}).get(key, fitting.get("additionalProperties"))
            yield from _changed(item, part, root, (*path, key))


def _options(schema: Any, root: Any) -> list[Json]:
    if not isinstance(schema, dict):
        return [{}]
    if "$ref" in schema:
        return _options(root.get("$defs", {}).get(schema["$ref"].rpartition("/")[2]), root)
    options = schema.get("anyOf") or schema.get("oneOf")
    return [one for each in options for one in _options(each, root)] if options else [schema]


def _allows(option: Json, kind: str) -> bool:
    allowed = option.get("type", kind)
    return kind in ([allowed] if isinstance(allowed, str) else allowed)


def _unmarked(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: _unmarked(item) for key, item in value.items()}
    if isinstance(value, list):
        return [_unmarked(item) for item in value]
    return value.removeprefix("TEXT:") if isinstance(value, str) and _MARKED.match(value) else value
