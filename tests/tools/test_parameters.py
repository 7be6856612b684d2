"""From a model's JSON to a function's arguments."""

import dataclasses
import enum
import ipaddress
import threading
from collections.abc import Iterable
from datetime import date, datetime
from decimal import Decimal
from pathlib import Path
from typing import (
    Annotated,
    Generic,
    NamedTuple,
    NewType,
    NotRequired,
    Required,
    TypedDict,
    TypeVar,
)

import attrs
import msgspec
import pydantic
import pytest
from pydantic import Field
from typing_extensions import TypeAliasType

from agentkit_client import DefinitionError, Tool, ToolContext, tool

T = TypeVar("T")


@dataclasses.dataclass
class Cat:
    name: str
    lives: int = 9


@dataclasses.dataclass
class Dog:
    name: str
    tricks: list[str] = dataclasses.field(default_factory=list)


class Card(pydantic.BaseModel):
    number: str


class Transfer(pydantic.BaseModel):
    iban: str


class Home(msgspec.Struct, rename="camel", tag="home"):
    best_friend: Cat | Dog
    folder: Path | None = None
    rooms: list[int] = []


class Upload(TypedDict):
    file: Path
    size: NotRequired[Annotated[int, Field(gt=0)]]


@dataclasses.dataclass
class Sum:
    terms: "list[Sum | Cat | int]"


@pydantic.dataclasses.dataclass
class Page:
    size: int = Field(10, le=50)


@dataclasses.dataclass
class Box(Generic[T]):
    items: list[T]


class Place(NamedTuple):
    file: Path
    line: Annotated[int, Field(gt=0)] = 1


@attrs.define
class Backup:
    _to: Path


class Patch(msgspec.Struct):
    title: Annotated[str, "The new one"] | msgspec.UnsetType = msgspec.UNSET


class Query(TypedDict, total=False):
    words: Annotated[Required[str], "What to look for"]


class Speed(enum.Enum):
    FAST = "fast"


Pet = TypeAliasType("Pet", Cat | Dog)
Several = TypeAliasType("Several", list[T], type_params=(T,))
Folder = NewType("Folder", Path)
NO_DEFAULT = object()


def taking(annotation, default=NO_DEFAULT):
    def take(x):
        return x

    take.__annotations__ = {"x": annotation}
    take.__defaults__ = None if default is NO_DEFAULT else (default,)
    return tool(take)


def result(made, **arguments):
    return made.prepare(arguments, ToolContext())()


@pytest.mark.parametrize(
    ("annotation", "sent", "expected"),
    [
        (Path, "a/b.txt", Path("a/b.txt")),
        (dict[str, list[Folder]], {"k": ["a"]}, {"k": [Path("a")]}),
        (tuple[Path, ...], ["a"], (Path("a"),)),
        (Iterable[int], [1], [1]),
        (object, {"a": None}, {"a": None}),
        (ipaddress.IPv4Address, "10.0.0.1", ipaddress.IPv4Address("10.0.0.1")),
        (Cat | Dog, {"name": "Rex", "tricks": ["sit"]}, Dog("Rex", ["sit"])),
        (Cat | Dog, {"name": "Tom"}, Cat("Tom")),
        (Cat | Dog | None, None, None),
        (list[Pet], [{"name": "Rex", "tricks": []}], [Dog("Rex")]),
        (Card | Transfer, {"iban": "NO93"}, Transfer(iban="NO93")),
        (Card | str, "cash", "cash"),
        (str | date, "2030-01-02", date(2030, 1, 2)),
        (str | date, "tomorrow", "tomorrow"),
        (str | datetime, "2030", "2030"),
        (str | bytes, "abcd", "abcd"),
        (str | Decimal, "007", "007"),
        (Decimal | str, "+4712345678", "+4712345678"),
        (str | Decimal, "1.50", Decimal("1.50")),
        (int | str | date, "42", "42"),
        (int | Path | date, 42, 42),
        (int | date | datetime, "42", 42),
        (str | Speed, "fast", Speed.FAST),
        (
            Home,
            {"type": "home", "bestFriend": {"name": "Rex", "tricks": []}, "folder": "a"},
            Home(Dog("Rex"), Path("a")),
        ),
        (Upload, {"file": "a"}, {"file": Path("a")}),
        (Sum, {"terms": [1, {"terms": [{"name": "Tom"}]}]}, Sum([1, Sum([Cat("Tom")])])),
        (Page, {}, Page(10)),
        (Several[Path], ["a"], [Path("a")]),
        (Box[Path], {"items": ["a"]}, Box([Path("a")])),
        (Place, ["a"], Place(Path("a"), 1)),
        (Backup, {"_to": "a"}, Backup(Path("a"))),
        (Patch, {}, Patch()),
        (Query, {"words": "a"}, {"words": "a"}),
        (dict[Path, int], {"a": 1}, {Path("a"): 1}),
        (Annotated[str, pydantic.AfterValidator(str.upper)], "a", "A"),
        (pydantic.HttpUrl, "https://a.example", pydantic.HttpUrl("https://a.example")),
        (list[Cat], [{"name": "Tom", "lives": None}], [Cat("Tom", 9)]),
        (Cat | Dog, {"name": "Rex", "tricks": ["[1]"]}, Dog("Rex", ["[1]"])),
    ],
)
def test_a_value_arrives_as_its_type(annotation, sent, expected):
    received = result(taking(annotation), x=sent)
    assert (received, type(received)) == (expected, type(expected))


@pytest.mark.parametrize(
    ("annotation", "default", "in_schema", "sent", "told"),
    [
        (int, Field(5, le=100), '"maximum":100', 500, "less than or equal to 100"),
        (int | None, Field(None, le=100), '"maximum":100', 500, "100"),
        (Annotated[int | None, msgspec.Meta(le=100)], None, '"maximum":100', 500, "<= 100"),
        (Annotated[str, Field(pattern="^(?!x)")], "", '"pattern":"^(?!x)"', "x", "regex"),
        (list[pydantic.PositiveInt], (), '"exclusiveMinimum":0', [1, 0], "[1]"),
        (list[Home], Field(min_length=1), '"minItems":1', [], "length >= 1"),
        (Upload, None, '"exclusiveMinimum":0', {"file": "a", "size": 0}, "size"),
        (Annotated[Several[int], msgspec.Meta(max_length=1)], (), '"maxItems":1', [1, 2], "<= 1"),
        (list[Annotated[int, msgspec.Meta(le=1)]], Field(min_length=1), '"maximum":1', [2], "<= 1"),
        (Speed | str, None, '"anyOf"', {"a": 1}, "got `object`"),
        (Page, None, '"maximum":50', {"size": 51}, "size: Input should be less"),
        (Card | Transfer, None, '"anyOf"', {}, "Card: number: Field required; Transfer: iban"),
        (Path, None, '"string"', 1, "Expected `str`"),
        (Sum, None, '"$defs":{"Sum"', {"terms": [{"terms": ["x"]}]}, "none of its types"),
    ],
)
def test_a_constraint_is_shown_and_enforced(annotation, default, in_schema, sent, told):
    made = taking(annotation, default)
    assert in_schema in msgspec.json.encode(made.signature.schema).decode()
    with pytest.raises(ValueError, match="'x'") as raised:
        made.validate({"x": sent})
    assert told in str(raised.value)


@pytest.mark.parametrize(
    ("annotation", "default", "left_out", "null"),
    [
        (int, 5, 5, 5),
        (str, None, None, None),
        (Speed, Speed.FAST, Speed.FAST, Speed.FAST),
        (int, Field(5, le=100), 5, 5),
        (list[str], Field(default_factory=list), [], []),
        (Annotated[int, Field(default=5)], NO_DEFAULT, 5, 5),
        (int | None, 5, 5, None),  # here null is a value of its own
    ],
)
def test_a_default_stands_in_for_nothing_and_for_null(annotation, default, left_out, null):
    made = taking(annotation, default)
    assert made.signature.schema["required"] == []
    assert (result(made), result(made, x=None)) == (left_out, null)


def test_a_fault_deep_within_unions_is_found_without_trying_every_path():
    sent = "x"
    for _ in range(40):
        sent = {"terms": [sent]}
    with pytest.raises(ValueError, match="none of its types"):
        taking(Sum).validate({"x": sent})


def test_a_field_without_a_default_is_required():
    made = taking(int, Field(description="How many"))
    assert made.signature.schema["required"] == ["x"]
    with pytest.raises(ValueError, match="'x' is missing"):
        made.validate({})


def test_a_ready_schema_drops_only_the_nulls_that_it_forbids():
    properties = {"a": {"type": "integer"}, "b": {"type": ["integer", "null"]}, "c": {}}
    echo = Tool.from_schema(lambda given: given, {"properties": properties}, name="echo")
    assert result(echo, a=None, b=None, c=None) == {"b": None, "c": None}


@pytest.mark.parametrize(
    "annotation",
    [
        threading.Thread,
        list[Cat | threading.Thread],
        Annotated[threading.Thread, Field(gt=1)],
        Annotated[Home, pydantic.AfterValidator(id)],
        "Missing",
        "not a type",
        5,
    ],
)
def test_a_parameter_that_cannot_be_described_is_named(annotation):
    with pytest.raises(DefinitionError, match="tool 'take': 'x' has a type that"):
        taking(annotation)


@pytest.mark.parametrize(
    "annotation", [float, Decimal, float | None, Annotated[float, Field(gt=0)]]
)
@pytest.mark.parametrize("text", ["NaN", "-inf", "Infinity"])
def test_text_that_is_no_finite_number_is_refused(annotation, text):
    with pytest.raises(ValueError, match="not a finite number"):
        taking(annotation).validate({"x": text})
    assert result(taking(str), x=text) == text


def test_a_dataclass_gets_a_field_by_its_alias_and_a_value_that_it_only_passes_on():
    @dataclasses.dataclass
    class Aliased:
        count: Annotated[int, Field(alias="N")] = 0

    @dataclasses.dataclass
    class Scaled:
        count: int
        times: dataclasses.InitVar[int] = 1

        def __post_init__(self, times):
            self.count *= times

    assert result(taking(Aliased), x={"N": 4}).count == 4
    assert result(taking(Scaled), x={"count": 2, "times": 2}).count == 4
