"""What a type's own library accepts from JSON we accept, with the same value, and nothing else.

The one exception, a `null` that stands for a default, is in `test_parameters`.
"""

import dataclasses
import enum
import json
from datetime import date, datetime, timedelta
from decimal import Decimal
from typing import Annotated, Any, Literal, TypedDict
from uuid import UUID

import msgspec
import pydantic
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from pydantic import Field

from agentkit_client import ToolContext, _codec, tool
from agentkit_client._answer import find_answer

REFUSED = object()
seeded = settings(max_examples=60, derandomize=True, database=None, deadline=None)


class Speed(enum.Enum):
    FAST = "fast"


class Strict(pydantic.BaseModel, strict=True):
    a: date
    b: tuple[int, ...]


class Node(pydantic.BaseModel, extra="forbid"):
    a: list["Node"]


class Aliased(pydantic.BaseModel):
    amount: Decimal = Field(alias="a", gt=0)
    b: Annotated[int, pydantic.BeforeValidator(lambda given: given or -1)] = 0


class Left(pydantic.BaseModel):
    a: Literal["fast"]


class Right(pydantic.BaseModel):
    a: Literal["7"]
    b: int


@dataclasses.dataclass
class Capped:
    a: Annotated[int, Field(le=500)]


@dataclasses.dataclass
class Defaulted:
    a: int | None = Field(5, le=500)


class Tagged(msgspec.Struct, tag="fast", tag_field="a", forbid_unknown_fields=True):
    b: Annotated[int, msgspec.Meta(ge=0)]


@dataclasses.dataclass
class Plain:
    a: date | None
    b: Any = 1


class Keys(TypedDict):
    a: dict[int, Speed]


SCALARS = st.one_of(
    st.sampled_from([None, True, 0, 7, 500, 501, -1, 2.5, 2**70, "", "7", "fast", "P1D", "YQ=="]),
    st.sampled_from(["2027-03-01", "2027-03-01T09:00:00Z", str(UUID(int=1)), "https://a.example"]),
    st.floats(allow_nan=False, allow_infinity=False),
    st.text(max_size=3),
)
KEYS = st.sampled_from(["a", "b", "7"])
DATA = st.recursive(
    SCALARS, lambda part: st.lists(part, max_size=2) | st.dictionaries(KEYS, part), max_leaves=4
)


def near(example):
    """The example, with any of its parts swapped for other data."""
    if isinstance(example, dict):
        return DATA | st.fixed_dictionaries({key: near(each) for key, each in example.items()})
    if isinstance(example, list):
        return DATA | st.tuples(*map(near, example)).map(list)
    return st.just(example) | SCALARS


def by_pydantic(text, kind):
    return pydantic.TypeAdapter(kind).validate_json(text)


def by_msgspec(text, kind):
    return msgspec.json.decode(text, type=kind, strict=False)


def taking(kind):
    def take(x):
        return x

    take.__annotations__ = {"x": kind}
    made = tool(take)
    return lambda text: made.prepare(_codec.parse_json(f'{{"x": {text}}}'), ToolContext())()


def as_an_answer(text, kind):
    return _codec.from_json(find_answer(text, kind), kind)


def outcome(read, *arguments):
    try:
        return read(*arguments)
    except ValueError:
        return REFUSED


@pytest.mark.parametrize(
    ("library", "kind", "example"),
    [
        (by_pydantic, Strict, {"a": "2027-03-01", "b": [1]}),
        (by_pydantic, Node, {"a": [{"a": []}]}),
        (by_pydantic, Aliased, {"a": 2.5, "b": None}),
        (by_pydantic, Annotated[Left | Right, Field(discriminator="a")], {"a": "7", "b": 1}),
        (by_pydantic, list[Strict], [{"a": "2027-03-01", "b": []}]),
        (by_pydantic, Capped, {"a": 500}),
        (by_pydantic, Defaulted, {"a": 500}),
        (by_pydantic, Annotated[list[date], Field(strict=True, min_length=1)], ["2027-03-01"]),
        (by_pydantic, list[pydantic.HttpUrl], ["https://a.example"]),
        (by_msgspec, Tagged, {"a": "fast", "b": 0}),
        (by_msgspec, Plain, {"a": "2027-03-01", "b": [2.5]}),
        (by_msgspec, Keys, {"a": {"7": "fast"}}),
        (by_msgspec, tuple[UUID, bytes, timedelta], [str(UUID(int=1)), "YQ==", "P1D"]),
        (by_msgspec, dict[str, datetime | None], {"a": "2027-03-01T09:00:00Z"}),
        (by_msgspec, frozenset[int | str], [7, "7"]),
        (by_msgspec, list[Decimal], [2.5]),
    ],
)
def test_a_parameter_and_an_answer_agree_with_the_library(library, kind, example):
    as_a_parameter = taking(kind)

    def compare(data):
        text = json.dumps(data)
        expected = outcome(library, text, kind)
        assert outcome(as_a_parameter, text) == expected
        assert outcome(as_an_answer, text, kind) == expected
        return expected

    assert compare(example) is not REFUSED

    @seeded
    @given(near(example))
    def check(data):
        compare(data)

    check()


class Price(pydantic.BaseModel, strict=True):
    amount: Decimal
    rate: float
    note: Any


@seeded
@given(st.decimals(-(10**20), 10**20, places=12).map(str))
def test_a_decimal_keeps_every_digit_and_a_float_stays_a_float(number):
    exact, rounded = Decimal(number), float(number)
    price = f'{{"amount": {number}, "rate": {number}, "note": {number}}}'
    for kind, text, expected in [
        (Decimal | None, number, exact),
        (Annotated[Decimal, Field(max_digits=40)], number, exact),
        (tuple[float, Decimal, Any], f"[{number}, {number}, {number}]", (rounded, exact, rounded)),
        (Plain | Price, price, Price(amount=exact, rate=rounded, note=rounded)),
    ]:
        assert taking(kind)(text) == as_an_answer(text, kind) == expected
    assert Decimal(_codec.to_text(_codec.parse_json(number))) == exact
