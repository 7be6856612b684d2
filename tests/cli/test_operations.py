"""Retrying, scheduling and looking into runs."""

import re

import pytest

from agentkit_client import AgentClient
from agentkit_client.testing import fail, say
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
    row = f'weekly  0 0 9 * * MON Europe/Oslo  {shop.name} "Report"'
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


async def test_a_run_takes_a_budget_and_private_data(server, cli, make_shop):
    shop = make_shop("1", "2", approval=False)
    options = "--budget", "tool-calls=1, tokens=9000", "--private", '{"tenant": "hush-hush"}'
    done = await cli("run", "shop:support", "go", *options)
    assert (done.code, "cut short (BUDGET)" in done.err, shop.refunds) == (1, True, ["1"])
    async with AgentClient(server.url) as client:
        record = await client.get_execution(re.search(r"(?m)^run (\S+)", done.err)[1])
    assert "hush-hush" in str(record.input)
