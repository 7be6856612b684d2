"""Asking a model for a value, and finding it in the reply."""

import contextlib
import re
from collections.abc import Iterator
from typing import Any

import msgspec

from agentkit_client import _codec
from agentkit_client._codec.repairs import with_own_top

_THOUGHT = "(?:think|thinking|reasoning)"
_LANDMARK = re.compile(
    rf"""(?P<thought> <{_THOUGHT}> .*? (?: </{_THOUGHT}> | \Z ) )
       | (?P<end_of_thought> </{_THOUGHT}> )  # some servers put the opening tag in the prompt
       | (?P<json> \{{ \s* (?: ["'}}] | \w+ \s* : )
                 | \[ (?: [-+.\w\s]+ , )*+ \s* ["{{\[]
                 | \[ [-+.,\w\s]* \] )""",
    re.DOTALL | re.VERBOSE,
)
_BRACKET_OR_STRING = re.compile(r'[][{}]|"(?:[^"\\]|\\.)*+"?', re.DOTALL)
# A citation, an index or a tick box: alike in form to a list, but with words on its line.
_MARK = re.compile(r"[^\s`:][ \t]*(\[(?:\d+| )\])|(\[(?:\d+| )\])[ \t]*\w")
_FENCED = re.compile(r"```(?:json)?(.*)```", re.DOTALL | re.IGNORECASE)


def answer_request(schema: dict[str, Any]) -> str:
    """It ends with the answer's outline: a small model that is shown only a schema repeats it."""
    request = f"Your final answer must fit this JSON Schema: {_codec.to_text(schema)}\n"
    outline = ", ".join(f'"{key}": ...' for key in with_own_top(schema).get("properties", ()))
    form = f", in this form: {{{outline}}}" if outline else "."
    return f"{request}Write it as JSON alone{form}"


def find_answer(reply: object, output_type: Any) -> Any:
    """The JSON data in `reply` that fits `output_type`, for `_codec.from_json` to convert.

    A model may think aloud first, put a sentence around its answer, or fence it as code.

    Raises:
        msgspec.ValidationError: Nothing fits, or more than one thing does.
    """
    reader = _codec.Reader(output_type)
    candidates, text = _candidates(reply) if isinstance(reply, str) else ([reply], None)
    fitting: list[Any] = []
    problems = []
    # The text itself may be the answer: a bare word that is a Literal, or the `str` of a union.
    for data in candidates if text is None else [*candidates, text]:
        if data in fitting or (data is text and fitting):
            continue
        try:
            reader.read(data)
        except msgspec.ValidationError as error:
            problems.append((0 if data is text else len(str(data)), str(error)))
        else:
            fitting.append(data)
    if len(fitting) > 1:
        raise msgspec.ValidationError(
            f"the reply holds {len(fitting)} different values that fit, where one was asked for"
        )
    if not fitting:
        raise msgspec.ValidationError(max(problems)[1])  # the longest is most likely the answer
    return fitting[0]


def _candidates(reply: str) -> tuple[list[Any], str]:
    """The JSON values in a reply, and its text without the thinking."""
    reply = reply.removeprefix("\ufeff")
    if whole := _decoded(reply):
        return whole, reply.strip()
    start, found = 0, []
    for kind, begin, end in _landmarks(reply):
        if kind == "json":
            found += _decoded(reply[begin:end])
        elif kind == "end_of_thought":
            start, found = end, []
        elif not reply[start:begin].strip():
            start = end
    rest = reply[start:].strip()
    if found and _are_marks(found, rest):  # beside a real list, one still makes it ambiguous
        found = []
    fenced = _FENCED.fullmatch(rest)
    return found or _decoded(fenced[1] if fenced else rest), rest


def in_pieces(reply: str) -> list[Any]:
    """The JSON values that could be taken for the answer, as data, and the prose between them."""
    if whole := _decoded(reply):
        return whole
    pieces, start = list[Any](), 0
    with contextlib.suppress(msgspec.ValidationError):
        for kind, begin, end in _landmarks(reply):
            if kind == "json" and (data := _decoded(reply[begin:end])):
                pieces += [reply[start:begin], *data] if reply[start:begin].strip() else data
                start = end
    return [*pieces, reply[start:]] if reply[start:].strip() else pieces


def _landmarks(reply: str) -> Iterator[tuple[str | None, int, int]]:
    end = 0
    while landmark := _LANDMARK.search(reply, end):
        kind, begin = landmark.lastgroup, landmark.start()
        end = _end_of_json(reply, begin) if kind == "json" else landmark.end()
        yield kind, begin, end


def _are_marks(found: list[Any], text: str) -> bool:
    marks = {str(data) for mark in _MARK.findall(text) for data in _decoded("".join(mark))}
    return marks.issuperset(map(str, found))


def _end_of_json(reply: str, start: int) -> int:
    """Broken JSON is passed over as a whole, so that a part of it is not taken for the answer."""
    depth = 0
    for token in _BRACKET_OR_STRING.finditer(reply, start):
        depth += (token[0] in "{[") - (token[0] in "}]")
        if depth == 0:
            return token.end()
    if end_of_thought := re.compile(f"</{_THOUGHT}>").search(reply, start):
        return end_of_thought.start()
    raise msgspec.ValidationError("the reply ends in the middle of its JSON")


def _decoded(text: str) -> list[Any]:
    with contextlib.suppress(ValueError):
        return [_codec.parse_json(text)]
    return []
