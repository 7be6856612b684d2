"""`run` and `watch` as a script uses them."""

import msgspec
import pytest

from agentkit_client import Event
from agentkit_client.testing import call, faults, say
from tests.cli.program import offered
from tests.support.tools import Gate, recorder


async def test_only_the_answer_goes_to_standard_output(cli, make_shop):
    shop = make_shop("42", approval=False)
    done = await cli("run", "shop:support", "Refund order 42")

    assert (done.code, done.out, shop.refunds) == (0, "All done\n", ["42"])
    assert f'→ {shop.tool}(order_id="42")\n' in done.err
    assert f'← {shop.tool} "refunded 42"\n' in done.err
    assert done.err.endswith("✓ completed · 30 tokens\n")


async def test_json_is_the_run_and_then_its_events(cli, make_shop):
    make_shop("42", approval=False)
    done = await cli("run", "shop:support", "go", "--json")

    events = [msgspec.json.decode(line, type=Event) for line in done.out.splitlines()[1:]]
    kinds = ["thinking", "tool_call", "tool_result", "thinking", "text", "done"]
    assert (done.code, [each.type for each in events if each.type != "delta"]) == (0, kinds)
    assert done.values[0] == {"type": "run", "execution_id": events[-1].execution_id}
    assert events[-1].result.text == "All done"


async def test_without_a_terminal_a_pause_gives_commands_that_work(server, cli, offline, make_shop):
    shop = make_shop("42", file="my shop's/shop.py")
    target = "my shop's/shop.py:support"
    paused = await offline("run", target, "go", "--url", server.url, stdin=b"y\n")
    assert (paused.code, paused.out, shop.refunds) == (3, "", [])
    assert f'asks for approval\n    {shop.tool}(order_id="42")\n' in paused.err

    assert (await offline(*offered(paused.err, "approve"))).code == 0
    done = await offline(*offered(paused.err, "watch"))
    assert (done.code, done.out, shop.refunds) == (0, "All done\n", ["42"])


async def test_a_deployed_name_with_a_key_and_another_model(server, cli, runtime, make_agent):
    agent = make_agent(say("from the deployed model"))
    await runtime.deploy(agent)
    model = server.model.add([say("from the other model")])
    command = ("run", f" {agent.name} ", "go", "--model", model, "--idempotency-key", "k")

    assert [(await cli(*command)).out for _ in range(2)] == ["from the other model\n"] * 2
    assert len(server.model.requests_to(model)) == 1


@pytest.mark.stub_only
@pytest.mark.parametrize(
    "saved", ["Zoë asks\nfor €5".encode(), "\ufeffZoë asks\r\nfor €5\r\n".encode()], ids=["", "bom"]
)
async def test_the_prompt_can_be_piped_in(server, cli, runtime, make_agent, saved):
    agent = make_agent(say("✓"))
    await runtime.deploy(agent)
    done = await cli("run", agent.name, stdin=saved, PYTHONIOENCODING="ascii")

    assert (done.code, done.out) == (0, "\\u2713\n")
    assert server.model.requests_to(agent.model)[0].prompt == "Zoë asks\nfor €5"


async def test_a_run_that_is_not_ok_exits_with_1(cli, runtime, make_agent):
    cut_short = await runtime.run(make_agent(say("Once upon", cut_short=True)), "go")
    refund, _ = recorder(approval_required=True)
    cancelled = await runtime.start(make_agent(call("refund", order_id="1"), tools=[refund]), "go")
    await cancelled.wait_until_waiting()
    await cancelled.cancel("Wrong customer")

    done = await cli("watch", cut_short.execution_id)
    assert (done.code, done.out) == (1, "Once upon\n")
    assert "✗ cut short" in done.err
    done = await cli("watch", cancelled.execution_id)
    assert (done.code, done.out) == (1, "")
    assert "✗ terminated: Wrong customer" in done.err


@pytest.mark.stub_only
async def test_a_timeout_leaves_the_run_going(cli, runtime, make_agent):
    gate = Gate()
    handle = await runtime.start(make_agent(gate.step(say("At last"))), "go")
    late = await cli("watch", handle.execution_id, "--timeout", "2")
    assert (late.code, offered(late.err, "watch")) == (124, ["watch", handle.execution_id])

    gate.open()
    assert (await handle.wait_for_result()).text == "At last"


@pytest.mark.stub_only
async def test_a_timeout_covers_the_start(server, cli):
    server.inject("*", faults.mute())
    late = await cli("run", "anyone", "go", "--timeout", "0.2")
    assert (late.code, late.err) == (
        124,
        f"error: {server.url} did not confirm the run within 0.2 s\n",
    )
