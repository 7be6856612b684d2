"""A union never gives a value to a class that would drop part of it."""

from dataclasses import dataclass
from typing import Annotated, Literal

import msgspec
import pydantic
import pytest

from tests.tools.test_parameters import result, taking


@dataclass
class Cancel:
    order: str


@dataclass
class Refund:
    order: str
    amount: Annotated[int, msgspec.Meta(le=500)]


@dataclass
class Cat:
    kind: Literal["cat"]
    note: str = ""


@dataclass
class Dog:
    kind: Literal["dog"]
    note: str | None = "good"
    breed: str = ""


class Anything(pydantic.BaseModel, extra="allow"):
    order: str


def read(annotation, value):
    return result(taking(annotation), x=value)


@pytest.mark.parametrize(
    ("annotation", "value", "wanted"),
    [
        (Cancel | Refund, {"order": "A", "amount": "50"}, Refund("A", 50)),
        (Cancel | Refund, {"order": "A", "amount": None}, Cancel("A")),
        (Cancel | Refund, {"order": "A", "why": "late"}, Cancel("A")),
        (list[Cancel] | list[Refund], [{"order": "A", "amount": 5}], [Refund("A", 5)]),
        (Cat | Dog, {"kind": "cat", "breed": "siamese"}, Cat("cat")),
        (
            list[Cat | Dog],
            [{"kind": "cat", "note": None}, {"kind": "dog", "note": None}],
            [Cat("cat"), Dog("dog", None)],
        ),
        (Refund | Anything, {"order": "A", "amount": "all"}, Anything(order="A", amount="all")),
        (dict[str, int] | Cancel, {"order": "A", "n": 1}, Cancel("A")),
    ],
)
def test_the_class_that_knows_the_most_keys_gets_the_value(annotation, value, wanted):
    assert read(annotation, value) == wanted


def test_a_bad_value_does_not_become_the_smaller_class():
    with pytest.raises(ValueError, match="500"):
        read(Cancel | Refund, {"order": "A", "amount": 9999})
