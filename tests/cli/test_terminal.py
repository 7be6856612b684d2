"""What a person at a terminal sees and types."""

import re
import signal

import anyio
import anyio.lowlevel
import pytest

from agentkit_client import Agent, Status, human_tool, tool
from agentkit_client.testing import call, faults, reply, say
from tests.cli.program import offered
from tests.support.tools import recorder

QUESTION = "Approve? [y/n] "
HOSTILE = "[red]x[/nothing] :smile: \x1b]0;title\x07\x1b[2J\x9b2J\rover\u202e"
SPELLED_OUT = r"[red]x[/nothing] :smile: \u001b]0;title\u0007\u001b[2J\u009b2J"


def run_id(terminal):
    return re.search(r"^run (\S+)", terminal.screen, re.MULTILINE)[1]


async def test_each_call_is_shown_and_asked_about(cli, make_shop):
    shop = make_shop("1", "2")
    async with cli.on_terminal("run", "shop:support", "go") as terminal:
        await terminal.shows(f'{shop.tool}(order_id="1")\n  {QUESTION}')
        terminal.type("\n")  # no default
        await terminal.shows(QUESTION)
        assert shop.refunds == []
        terminal.type(" Y \ny\n")  # the second is typed ahead, and must not allow the next call
        await terminal.shows(f'{shop.tool}(order_id="2")\n  {QUESTION}')
        terminal.type("no\n")
        await terminal.shows("Reason (optional): ")
        terminal.type("One is enough\n")
        await terminal.shows("✗ rejected: One is enough")
        assert (await terminal.exit_code(), shop.refunds) == (1, ["1"])


async def test_the_question_goes_when_somebody_else_answers(cli, runtime, make_shop):
    shop = make_shop("42")
    async with cli.on_terminal("run", "shop:support", "go") as terminal:
        await terminal.shows(QUESTION)
        await (await runtime.attach(run_id(terminal))).approve()
        await terminal.shows("closed elsewhere")
        await terminal.shows("All done")
        assert (await terminal.exit_code(), shop.refunds) == (0, ["42"])


async def test_ctrl_c_detaches_and_says_how_to_come_back(cli, runtime, make_shop):
    shop = make_shop("42")
    async with cli.on_terminal("run", "shop:support", "go") as terminal:
        await terminal.shows(QUESTION)
        terminal.process.send_signal(signal.SIGINT)
        assert await terminal.exit_code() == 130
    status = await (await runtime.attach(run_id(terminal))).status()
    assert (status.status, status.is_waiting) == (Status.RUNNING, True)

    async with cli.on_terminal(*offered(terminal.screen, "watch")) as again:
        await again.shows(QUESTION)
        again.type("y\n")
        assert (await again.exit_code(), shop.refunds) == (0, ["42"])


@pytest.mark.stub_only
async def test_a_signal_during_the_start_does_not_lose_the_id(server, cli, make_shop):
    async def signalled_meanwhile(request, handler):
        terminal.process.send_signal(signal.SIGTERM)
        await anyio.sleep(0.2)  # a slow server, not a wait: the test holds at any speed
        return await handler(request)

    shop = make_shop("42")
    server.inject("start", signalled_meanwhile)
    async with cli.on_terminal("run", "shop:support", "go") as terminal:
        assert await terminal.exit_code() == 143
    async with cli.on_terminal(*offered(terminal.screen, "watch")) as again:
        await again.shows(QUESTION)
        again.type("y\n")
        assert (await again.exit_code(), shop.refunds) == (0, ["42"])


@pytest.mark.stub_only
async def test_ctrl_c_ends_a_start_that_the_server_never_answers(server, cli, make_shop):
    make_shop("42")
    server.inject("*", faults.mute(), times=None)
    async with cli.on_terminal("run", "shop:support", "go") as terminal:
        await server.until(lambda: server.hits)
        terminal.process.send_signal(signal.SIGINT)
        assert await terminal.exit_code() == 130
    assert "did not confirm the run. If it began all the same" in terminal.screen


@pytest.mark.stub_only
async def test_ctrl_d_leaves_the_pause_open(cli, make_shop):
    shop = make_shop("42")
    async with cli.on_terminal("run", "shop:support", "go") as terminal:
        await terminal.shows(QUESTION)
        terminal.type("\x04")
        assert (await terminal.exit_code(), shop.refunds) == (3, [])
    assert offered(terminal.screen, "reject")[:2] == ["reject", run_id(terminal)]


@pytest.mark.stub_only
async def test_wait_leaves_the_answer_to_others(cli, runtime, make_shop):
    shop = make_shop("42")
    async with cli.on_terminal("run", "shop:support", "go", "--wait") as terminal:
        await terminal.shows("agentkit-client reject")
        await (await runtime.attach(run_id(terminal))).approve()
        assert (await terminal.exit_code(), shop.refunds) == (0, ["42"])
    assert QUESTION not in terminal.screen


async def test_a_pick_and_a_question_are_asked(server, cli, runtime, make_agent):
    asker = make_agent(call("ask_human", question="Which size?"), say("ok"), tools=[human_tool()])
    other = make_agent(say("Never picked"))
    team = Agent(name=f"panel_{asker.name}", agents=[other, asker], strategy="manual", max_turns=1)
    handle = await runtime.start(team, "go")
    async with cli.on_terminal("watch", handle.execution_id) as terminal:
        await terminal.shows(f"One of: {other.name}, {asker.name}, DONE\n  Answer: ")
        terminal.type("nobody\n")
        await terminal.shows("Answer: ")
        terminal.type(f"{asker.name}\n")
        await terminal.shows("Which size?\n  Answer: ")
        terminal.type("Large\n")
        assert await terminal.exit_code() == 0
    assert f"» {asker.name}\n" in terminal.screen
    assert "Large" in server.model.requests_to(asker.model)[1].text


async def test_what_models_and_tools_say_stays_text(cli, runtime, make_agent):
    @tool
    def broken() -> str:
        raise ValueError(HOSTILE + "\n✓ completed")

    refund, _ = recorder(approval_required=True)
    steps = call("broken"), call("refund", order_id=HOSTILE), say(HOSTILE)
    handle = await runtime.start(make_agent(*steps, tools=[broken, refund]), "go")
    async with cli.on_terminal("watch", handle.execution_id) as terminal:
        await terminal.shows(QUESTION)
        terminal.type("y\n")
        assert await terminal.exit_code() == 0

    for before in ("failed: ValueError: ", '    refund(order_id="', '← refund "done ', "\n"):
        assert before + SPELLED_OUT in terminal.screen
    assert terminal.screen.replace("\n", "").isprintable()
    assert terminal.screen.count("\n✓ completed") == 1
    as_json = await cli("watch", handle.execution_id, "--json")
    assert as_json.out.replace("\n", "").isprintable()
    assert as_json.values[-1]["result"]["text"] == HOSTILE


async def test_tokens_are_shown_as_they_come_and_the_answer_once(cli, make_agent, runtime):
    begun, seen = anyio.Event(), anyio.Event()

    def pause_after_two_words(event):
        return lambda number: event.wait() if number == 2 else anyio.lowlevel.checkpoint()

    broken = reply("Half an answer", pace=pause_after_two_words(begun), hang_up_after=3)
    agent = make_agent(broken, reply("A whole answer", pace=pause_after_two_words(seen)))
    await runtime.deploy(agent)
    async with cli.on_terminal("run", agent.name, "go") as terminal:
        await terminal.shows("Half an")
        begun.set()
        await terminal.shows("the model begins again\nA whole")
        seen.set()
        assert await terminal.exit_code() == 0
    assert terminal.screen.count("A whole") == terminal.screen.count("\nA whole answer\n") == 1
