"""What a model is told about a tool."""

import dataclasses
import functools
from typing import Annotated

import msgspec
import pytest
from pydantic import Field

from agentkit_client import ToolContext, tool
from agentkit_client._server_loop.compiler.declarations import name_basis

GOOGLE = """Find flights.

Prices are in euros.

Args:
    city: Where to go,
        by its English name.

    limit (int, optional): How many.
    context: Not for the model.

Note:
    Never call it twice.

Returns:
    The flights.
"""
NUMPY = """Find flights.

Prices are in euros.

Parameters
----------
city : str
    Where to go,
    by its English name.
limit : int, optional
    How many.

Notes
-----
Never call it twice.
"""
SPHINX = """Find flights.

Prices are in euros.

:param city: Where to go,
    by its English name.
:type city: str
:param int limit: How many.
:returns: The flights.

Never call it twice.
"""


def documented(text):
    def search(city: str, context: ToolContext, limit: int = 3): ...

    search.__doc__ = text
    return tool(search)


def descriptions(made):
    properties = made.signature.schema["properties"]
    return {name: schema.get("description") for name, schema in properties.items()}


@pytest.mark.parametrize(
    ("text", "rest"),
    [
        (GOOGLE, "Note:\n    Never call it twice.\n\nReturns:\n    The flights."),
        (NUMPY, "Notes\n-----\nNever call it twice."),
        (SPHINX, ":returns: The flights.\n\nNever call it twice."),
    ],
)
def test_a_docstring_describes_the_parameters_and_loses_nothing_else(text, rest):
    search = documented(text)
    assert descriptions(search) == {
        "city": "Where to go, by its English name.",
        "limit": "How many.",
    }
    assert search.description == f"Find flights.\n\nPrices are in euros.\n\n{rest}"


@pytest.mark.parametrize(
    "text",
    [
        "Usage: give a city.\n\nWarning: slow.",
        "Find.\n\nArgs:\n    just pass anything",
        "Find.\n\nArgs:\n    town: A parameter that was renamed.",
        "Find.\n\nArgs:\ncity: not indented",
        "Find.\n\n:param: no name\n:::",
        "Find.\n\nParameters\n----------\nAny city will do.",
    ],
)
def test_what_describes_no_parameter_stays_in_the_description(text):
    assert documented(text).description == text


def test_an_annotation_wins_over_the_docstring():
    @dataclasses.dataclass
    class Seat:
        """A place in a plane."""

        row: Annotated[int, "Counted from the front"]

    def book(
        a: Annotated[str, "By text"],
        b: Annotated[str, msgspec.Meta(description="By Meta")],
        c: Annotated[str, Field(description="By Field")],
        seat: Seat,
        d: str = Field("x", description="By a default"),
    ):
        """Book.

        Args:
            a: Lost.
            b: Lost.
            c: Lost.
            d: Lost.
            seat: The one to take.
        """

    assert descriptions(tool(book)) == {
        "a": "By text",
        "b": "By Meta",
        "c": "By Field",
        "d": "By a default",
        "seat": "The one to take.",
    }
    row = tool(book).signature.schema["properties"]["seat"]["properties"]["row"]
    assert row == {"type": "integer", "description": "Counted from the front"}


def test_a_callable_object_is_described_by_its_class():
    class Search:
        """Search the shop.

        Args:
            query: The words.
        """

        def __call__(self, query: str, tenant: str = ""): ...

    @dataclasses.dataclass
    class Bare:
        def __call__(self): ...

    for given in (Search(), functools.partial(Search(), tenant="acme")):
        assert tool(given).description == "Search the shop."
        assert descriptions(tool(given))["query"] == "The words."
    assert tool(Bare(), name="bare").description == "bare"


def test_stored_names_rest_on_what_the_first_release_declared():
    def search(city: Annotated[str, "Where"], limit: int = Field(5, le=100), page: int = 1):
        """Find.

        Args:
            page: Which.
        """

    assert name_basis(tool(search)) == (
        "Find.\n\nArgs:\n    page: Which.",
        {
            "type": "object",
            "properties": {
                "city": {"type": "string"},
                "limit": {"type": "integer"},
                "page": {"type": "integer", "default": 1},
            },
            "required": ["city"],
        },
    )
