from datetime import date

import pytest
from pydantic import Field

from agentkit_client import DefinitionError, Tool, ToolContext, tool


def refund(day: date, ctx: ToolContext[str], amount: float = 10, fee: int = Field(1)): ...


def asks(made, **arguments):
    return made.prepare_approval_check({"day": "2030-01-02"} | arguments, ToolContext(deps="db"))()


def by_annotation(who: ToolContext):
    return who.deps == "db"


@pytest.mark.parametrize(
    "rule",
    [
        True,
        lambda: True,
        lambda day: day == date(2030, 1, 2),
        lambda fee, amount: (amount, fee) == (10, 1),
        lambda ctx, context: ctx.deps == context.deps == "db",
        by_annotation,
        lambda amount, limit=5: amount > limit,
        lambda **given: given.keys() == {"day", "amount", "fee"},
    ],
)
def test_a_rule_sees_what_the_tool_would_get(rule):
    assert asks(tool(refund, approval_required=rule)) is True


async def test_a_rule_may_be_async():
    async def is_large(amount):
        return amount > 100

    made = tool(refund, approval_required=is_large)
    assert [await asks(made, amount=amount) for amount in ("500", 50)] == [True, False]
    with pytest.raises(ValueError, match="'amount'"):
        asks(made, amount="lots")


def test_a_rule_on_a_method_and_on_a_ready_schema():
    class Shop:
        @tool(approval_required=lambda day: day.year > 2030)
        def close(self, day: date): ...

    schema = {"properties": {"day": {"type": "string"}, "size": {"default": 3}}}
    ready = Tool.from_schema(print, schema, approval_required=lambda size: size == 3)
    assert (asks(Shop().close), asks(ready), asks(tool(refund))) == (False, True, False)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"approval_required": lambda amonut: True}, "takes 'amonut'.* day, amount, fee, context"),
        ({"approval_required": lambda *values: True}, "takes 'values'"),
        ({"approval_timeout": 60}, "approval_timeout needs approval_required"),
        ({"approval_required": True, "approval_timeout": 0}, "must be above zero"),
    ],
)
def test_a_mistake_is_reported_where_the_tool_is_defined(options, message):
    with pytest.raises(DefinitionError, match=message):
        tool(refund, **options)
