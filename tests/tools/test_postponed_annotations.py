from __future__ import annotations

import dataclasses
from datetime import date
from typing import TYPE_CHECKING

import pytest

from agentkit_client import DefinitionError, ToolContext, tool

if TYPE_CHECKING:
    from decimal import Decimal
    from sqlite3 import Connection


def test_only_the_parameters_types_must_exist():
    @tool
    def price(sku: str, context: ToolContext[Connection]) -> Decimal:
        return context.deps, sku

    assert list(price.signature.schema["properties"]) == ["sku"]
    assert price.prepare({"sku": "a"}, ToolContext(deps="db"))() == ("db", "a")

    def pay(amount: Decimal): ...

    with pytest.raises(DefinitionError, match=r"'amount' .* 'Decimal' .* TYPE_CHECKING"):
        tool(pay)


def test_local_classes_are_found():
    @dataclasses.dataclass
    class Line:
        sku: str

    @dataclasses.dataclass
    class Order:
        lines: list[Line]

    list = "a variable that hides no type"  # noqa: F841

    def place(order: Order, days: list[date]):
        return order, days

    call = tool(place).prepare({"order": {"lines": [{"sku": "a"}]}, "days": []}, ToolContext())
    assert call() == (Order([Line("a")]), [])


def make_function():
    @dataclasses.dataclass
    class Point:
        x: int

    def is_point(point: Point):
        return isinstance(point, Point)

    return is_point


class Shop:
    @dataclasses.dataclass
    class Item:
        sku: str

    @tool
    def add(self, item: Item):
        return item


def test_a_class_is_found_after_its_scope_has_ended():
    assert tool(make_function()).prepare({"point": {"x": 1}}, ToolContext())() is True
    assert Shop().add.prepare({"item": {"sku": "a"}}, ToolContext())() == Shop.Item("a")
