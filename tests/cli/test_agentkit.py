"""`invoke`, against `host`."""

import contextlib
import re
import signal

import pytest

ECHO = """
import asyncio

async def root_agent(invocation):
    yield f"{invocation.user_id} said "
    if invocation.prompt == "stall":
        await asyncio.Event().wait()
    if invocation.prompt == "crash":
        raise RuntimeError("on purpose")
    yield f"{invocation.prompt} after {len(invocation.history)} messages"
"""


@contextlib.asynccontextmanager
async def hosting(program, *args):
    (program.folder / "echo.py").write_text(ECHO)
    async with program.on_terminal("host", *args, "--port", "0") as host:
        await host.shows("http://127.0.0.1:")
        await host.shows("\n")
        yield re.search(r"http://\S+", host.screen)[0]
        host.process.send_signal(signal.SIGINT)
        assert await host.exit_code() == 0


async def test_a_session_is_continued(offline):
    async with hosting(offline, "echo", "--mode", "server") as url:
        who = "--user-id", "alice", "--session-id", "demo"
        first = await offline("invoke", "hi", "--url", url, *who)
        second = await offline("invoke", *who, "--json", stdin=b"bye\n", AGENTKIT_URL=url)

    assert (first.code, first.out) == (0, "alice said hi after 0 messages\n")
    assert [value["type"] for value in second.values] == ["run", "text", "text", "done"]
    assert second.values[-1]["result"]["text"] == "alice said bye after 2 messages"


async def test_a_terminal_sees_text_before_the_end(offline):
    async with (
        hosting(offline, "./echo.py:root_agent", "--mode", "stream") as url,
        offline.on_terminal("invoke", "stall", "--url", url) as terminal,
    ):
        await terminal.shows("agentkit_user said ")
        terminal.process.send_signal(signal.SIGINT)
        assert await terminal.exit_code() == 130
        await terminal.shows("\nThe run was dropped")


@pytest.mark.live  # only for the time that it takes
async def test_a_failure_and_a_timeout(offline):
    offline.env["AGENTKIT_SHUTDOWN_GRACE"] = "0.1"
    async with hosting(offline, "echo", "--mode", "stream") as url:
        failed = await offline("invoke", "crash", "--url", url)
        late = await offline("invoke", "stall", "--url", url, "--timeout", "0.5")
    assert (failed.code, late.code, late.out) == (1, 124, "")
    assert "✗ failed" in failed.err


@pytest.mark.live_only
async def test_a_hosted_agents_call_needs_a_yes_at_a_terminal(server, offline, make_shop):
    shop = make_shop("42")
    async with hosting(offline, "shop:support", "--url", server.url, "--mode", "server") as url:
        command = "invoke", "Refund order 42", "--url", url, "--app", shop.name
        unasked = await offline(*command)
        assert (unasked.code, shop.refunds) == (3, [])
        async with offline.on_terminal(*command) as terminal:
            await terminal.shows(f'asks for approval\n    {shop.tool}(order_id="42")\n')
            await terminal.shows("Approve? [y/n] ")
            terminal.type("y\n")
            await terminal.shows("\nAll done\n✓ completed")
            assert (await terminal.exit_code(), shop.refunds) == (0, ["42"])
