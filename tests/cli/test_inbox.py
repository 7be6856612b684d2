"""A verdict for each call: from the inbox, from `watch`, and from single commands."""

import re

import msgspec
import pytest

from agentkit_client import Pause, tool
from agentkit_client.testing import call, say
from tests.support.search_index import listed_pause


@pytest.fixture
def refunds():
    return []


@pytest.fixture
def agent(make_agent, refunds):
    @tool(approval_required=True)
    async def refund(order_id: str, amount: float) -> str:
        refunds.append((order_id, amount))
        return "refunded"

    # The real server sorts arguments in an order of its own, which these are in.
    both = [call("refund", amount=500, order_id="1"), call("refund", amount=20, order_id="2")]
    return make_agent(both, say("Done"), tools=[refund])


async def paused(runtime, agent):
    handle = await runtime.start(agent, "go")
    await listed_pause(runtime, handle, agent)
    return handle


def decided(result):
    return [(each.verdict, each.by, each.comment) for each in result.decisions]


async def test_the_inbox_asks_about_each_call(cli, runtime, agent, refunds):
    skipped, answered = await paused(runtime, agent), await paused(runtime, agent)
    async with cli.on_terminal("inbox", "--agent", agent.name, "--by", "alice") as terminal:
        for shown, typed in [
            (f"1 of 2 · run {skipped.execution_id} · waiting for ", None),
            ("Call 1: approve, edit, deny, skip? [a/e/d/s] ", "a"),
            ("Call 2: approve, edit, deny, skip? [a/e/d/s] ", "s"),
            ("2 of 2", None),
            ("[a/e/d/s] ", "e"),
            ("amount [500]: ", "lots"),
            ('order_id ["1"]: ', ""),
            ("the edit is dropped", None),
            ("[a/e/d/s] ", "Edit"),
            ("amount [500]: ", " 50"),
            ('order_id ["1"]: ', "7"),
            (
                'refund(amount=50, order_id="7")\n  Call 1: approve, edit, deny, skip? [a/e/d/s] ',
                "a",
            ),
            ("Call 2: approve, edit, deny, skip? [a/e/d/s] ", "d"),
            ("(optional): ", "Paid already"),
            ("You answered 1 of 2.", None),
        ]:
            await terminal.shows(shown)
            if typed is not None:
                terminal.type(f"{typed}\n")
        assert await terminal.exit_code() == 0

    result = await answered.wait_for_result()
    assert decided(result) == [("approved", "alice", None), ("denied", "alice", "Paid already")]
    assert refunds == [("7", 50)]
    [left] = (await cli("inbox", "--agent", agent.name, "--json")).out.splitlines()
    assert [msgspec.json.decode(left, type=Pause)] == await skipped.pauses()
    await skipped.cancel()


async def test_single_commands_give_a_verdict_for_each_call(cli, runtime, agent, refunds):
    handle = await paused(runtime, agent)
    listed = await cli("inbox", "--agent", agent.name)
    assert '    2. refund(amount=20, order_id="2")\nTo answer:\n' in listed.out

    for mistake, message in [
        (["--deny", "3"], "has no call '3', only 1 to 2"),
        (["--edit", '1={"amount": "lots"}'], "the edited arguments do not fit refund"),
    ]:
        refused = await cli("approve", handle.execution_id, *mistake)
        assert (refused.code, message in refused.err) == (2, True)
    verdicts = "--edit", '1={"amount": 50}', "--deny", "2=Paid = done", "--by", "bob"
    done = await cli("approve", handle.execution_id, *verdicts)
    assert done.out.endswith(
        '✓ approved refund(amount=50, order_id="1")\n✗ denied refund(amount=20, order_id="2")\n'
    )

    watched = re.sub(r" at [\d-]+ [\d:]{8}", "", (await cli("watch", handle.execution_id)).err)
    assert refunds == [("1", 50)]
    assert '"1") approved as refund(amount=50, order_id="1") by bob\n' in watched
    assert '✗ refund(amount=20, order_id="2") denied by bob: Paid = done\n' in watched


@pytest.mark.stub_only
async def test_deny_lets_the_agent_go_on(cli, runtime, agent, refunds):
    handle = await paused(runtime, agent)
    await cli("deny", handle.execution_id, "--reason", "Not today", "--by", "bob")
    result = await handle.wait_for_result()
    assert (result.text, decided(result), refunds) == (
        "Done",
        [("denied", "bob", "Not today")] * 2,
        [],
    )


@pytest.mark.stub_only
async def test_watch_can_go_call_by_call(cli, runtime, agent, refunds):
    handle = await paused(runtime, agent)
    async with cli.on_terminal("watch", handle.execution_id) as terminal:
        for shown, typed in [("[y/n] ", "e"), ("[a/e/d] ", "d"), (": ", ""), ("[a/e/d] ", "a")]:
            await terminal.shows(shown)
            terminal.type(f"{typed}\n")
        assert (await terminal.exit_code(), refunds) == (0, [("2", 20)])
