"""Retrying, scheduling and looking into runs."""

import re
from decimal import Decimal

import pytest

from agentkit_client import ToolContext, tool
from agentkit_client.testing import call, fail, say
from tests.cli.program import offered

pytestmark = pytest.mark.stub_only


async def test_a_failed_run_offers_the_command_that_goes_on_with_it(server, cli, make_shop):
    is_down = True
    shop = make_shop("42", approval=False, then=lambda _: fail() if is_down else say("All done"))
    failed = await cli("run", "shop:support", "go")
    assert failed.code == 1

    is_down = False
    retried = await cli(*offered(failed.err, "retry"))
    assert (retried.code, retried.out, shop.refunds) == (0, "All done\n", ["42"])


async def test_a_schedule_from_adding_to_removing(server, cli, make_shop):
    shop = make_shop()
    when = "--cron", "0 9 * * MON", "--timezone", "Europe/Oslo"
    added = await cli("schedule", "add", "shop:support", "Report", *when, "--name", "weekly")
    row = f'weekly  0 9 * * MON Europe/Oslo  {shop.name} "Report"'
    assert (added.out, offered(added.err, "serve")) == (
        f"✓ scheduled {row}\n",
        ["serve", "shop:support"],
    )

    await cli("schedule", "pause", "weekly")
    assert (await cli("schedule", "list")).out == f"{row}  paused\n"
    assert (await cli("schedule", "resume", "weekly", "--json")).values[0]["paused"] is False
    run_id = await server.run_schedule("weekly")
    assert (await cli("list", "--schedule", "weekly", "--since", "1 hour")).out.startswith(run_id)
    assert (await cli("list", "--since", "2999-01-01")).err == "No runs.\n"
    assert [(await cli("schedule", "remove", "weekly")).code for _ in range(2)] == [0, 4]


async def test_a_run_takes_a_budget_and_private_data(runtime, cli, make_shop):
    shop = make_shop("1", "2", approval=False)
    options = "--budget", "tool-calls=1, tokens=9000", "--private", '{"tenant": "hush-hush"}'
    done = await cli("run", "shop:support", "go", *options)
    assert (done.code, "cut short (BUDGET)" in done.err, shop.refunds) == (1, True, ["1"])
    handle = await runtime.attach(re.search(r"(?m)^run (\S+)", done.err)[1])
    assert await handle.private() == {"tenant": "hush-hush"}


async def test_a_message_is_sent_and_the_run_pruned(runtime, cli, make_agent):
    async def wait(context: ToolContext) -> dict:
        return await context.wait_for("scan")

    handle = await runtime.start(make_agent(call("wait"), say("Done"), tools=wait), "go")
    run_id = handle.execution_id
    refused = [await cli("delete", run_id), await cli("send", run_id, "scan", "at nine")]
    assert [(each.code, each.out) for each in refused] == [(2, "")] * 2
    await cli("send", run_id, "scan", '{"at": 9}', "--key", "k")
    assert (await handle.wait_for_result()).tool_calls[0].result == {"at": 9}

    assert (await cli("prune", "--older-than", "30 days")).out == "✓ deleted 0 runs\n"
    assert (await cli("prune", "--older-than", "0s", "--json")).values == [{"deleted": [run_id]}]


async def test_what_may_be_a_slip_is_refused(cli, tmp_path):
    for age in ("6M", "6m"):
        assert (await cli("prune", "--older-than", age)).code == 2
    missing = await cli("inbox", "--url", f"sqlite:///{tmp_path}/typo.db")
    assert ("there is no such file" in missing.err, list(tmp_path.glob("typo*"))) == (True, [])


async def test_an_edit_keeps_every_digit(cli, runtime, make_agent):
    @tool(approval_required=True)
    def pay(amount: Decimal) -> str:
        return f"paid {amount}"

    handle = await runtime.start(make_agent(call("pay", amount=1), say("Done"), tools=pay), "go")
    await handle.wait_until_waiting()
    await cli("approve", handle.execution_id, "--edit", '1={"amount": 1.123456789012345678}')
    assert (await handle.wait_for_result()).tool_calls[0].result == "paid 1.123456789012345678"
