import asyncio
import os
import signal
import socket
import sys
from types import SimpleNamespace

import pytest

from agentkit_client import (
    AgentConnectionError,
    DefinitionError,
    File,
    RegexGuardrail,
    ToolContext,
    mcp_server,
    sync,
)
from agentkit_client.testing import call, raw_call, say
from tests.support.asgi import served
from tests.web.live import notes_server

PROGRAM = [notes_server.__file__]


def use(tool, **arguments):
    return tool.prepare(arguments, ToolContext())()


@pytest.fixture
async def web():
    """The server over HTTP, at `.url`. It keeps the `.keys` that it was sent."""
    seen, inner = SimpleNamespace(keys=set()), notes_server.make().streamable_http_app()
    async with served(inner, seen.keys) as origin:
        seen.url = f"{origin}/mcp"
        yield seen


async def test_approvals_guardrails_and_timeouts_apply(runtime, make_agent, sent):
    asked = []

    async def approve(handle, pause):
        asked.extend(each.name for each in pause.tool_calls)
        await handle.approve(pause=pause)

    no_secrets = RegexGuardrail("secret", on_fail="retry")
    per_tool = {
        "notes.add": {"approval_required": True, "guardrails": no_secrets},
        "hang": {"timeout": 0.2},
    }
    steps = [
        call("notes_add", text="a secret"),
        call("notes_add", text="milk", times=None),
        [call("whoami"), call("draw"), call("refuse"), call("hang")],
        say("Done"),
    ]
    async with mcp_server(
        sys.executable, PROGRAM, env={"OWNER": "Ada"}, per_tool=per_tool
    ) as tools:
        agent = make_agent(*steps, tools=tools)
        result = await runtime.run(agent, "go", on_pause=approve)

    made = {each.name: each for each in result.tool_calls}
    assert asked == ["notes_add"]  # the call that the guardrail refused never got that far
    assert made["notes_add"].result == ["milk"]
    assert made["whoami"].result["owner"] == "Ada"
    assert "data:image/png;base64,cG5n" in str(sent(agent)[-1].body)
    assert "the notebook is full" in made["refuse"].error
    assert "no result after 0.2 s" in made["hang"].error
    with pytest.raises(ProcessLookupError):
        os.kill(int(made["whoami"].result["pid"]), 0)


async def test_over_http(web):
    options = {"headers": {"X-Key": "k"}, "only": "notes.add", "prefix": "my_", "retries": 2}
    async with mcp_server(web.url, **options) as [add]:
        assert (add.name, add.description, add.retries) == ("my_notes_add", "Add a note.", 2)
        assert await use(add, text="a", times=2) == ["a", "a"]
    assert web.keys == {b"k"}
    with pytest.raises(Exception, match="is closed"):
        await use(add, text="late")
    with pytest.raises(DefinitionError, match=r"no tool 'ad': notes\.add, whoami"):
        async with mcp_server(web.url, per_tool={"ad": {"approval_required": True}}):
            pass


async def test_a_server_gets_no_value_that_an_approval_rule_could_misread(web):
    async with mcp_server(
        web.url, only="notes.add", approval_required=lambda times: times == 9
    ) as [add]:
        with pytest.raises(ValueError, match="'times' must be of type integer"):
            await use(add, text="a", times="9")
        assert await use(add, text="b") == ["b"]


async def test_in_blocking_code(web, server, make_agent):
    def work():
        with sync.mcp_server(web.url) as tools, sync.AgentRuntime(server.url) as runtime:
            return runtime.run(
                make_agent(call("notes_add", text="a"), say("ok"), tools=tools), "go"
            )

    assert (await asyncio.to_thread(work)).tool_calls[0].result == ["a"]


async def test_a_program_that_exits_is_started_again_and_its_call_is_not_repeated(tmp_path, caplog):
    async with mcp_server(
        f"{sys.executable} {notes_server.__file__}", cwd=tmp_path, only=["crash", "whoami"]
    ) as [whoami, crash]:
        first = await use(whoami)
        with pytest.raises(AgentConnectionError, match="may have taken effect"):
            await use(crash)
        second, third = await asyncio.gather(use(whoami), use(whoami))

    assert first["pid"] != second["pid"] == third["pid"]
    assert (tmp_path / "crashes").read_text() == "once\n"
    assert "exited, and is being started again" in caplog.text
    with pytest.raises(ProcessLookupError):
        os.kill(int(second["pid"]), 0)


async def test_health_reports_a_program_until_it_starts_again(runtime, tmp_path):
    async def until(condition):
        while not condition(health := await runtime.health()):  # noqa: ASYNC110
            await asyncio.sleep(0.05)
        return health

    async with mcp_server(sys.executable, PROGRAM, cwd=tmp_path, only="whoami") as [whoami]:
        assert (await runtime.health()).ok
        (tmp_path / "broken").touch()
        os.kill(int((await use(whoami))["pid"]), signal.SIGKILL)
        health = await until(lambda health: "does not start again" in str(health.problems))
        assert not health.ok
        with pytest.raises(AgentConnectionError, match="cannot use the MCP server"):
            await use(whoami)

        (tmp_path / "broken").unlink()
        await until(lambda health: health.ok)
        assert await use(whoami)


async def test_the_callers_own_error_leaves_the_block_as_it_is(web):
    with pytest.raises(KeyError, match="mine"):
        async with mcp_server(web.url):
            raise KeyError("mine")


@pytest.mark.parametrize(
    ("texts", "data", "result"),
    [
        (["Only 2 of 90 are shown"], {"ids": [1, 2]}, ["Only 2 of 90 are shown", {"ids": [1, 2]}]),
        (['{ "ids": [1] }'], {"ids": [1]}, {"ids": [1]}),
        (["a", "2"], {"result": ["a", 2]}, ["a", 2]),
        (["Careful", "a"], {"result": "a"}, "Careful\na"),
        (["1"], {"result": [0, 1, 2]}, ["1", [0, 1, 2]]),
        (["a", "b"], None, "a\nb"),
        (["x" * 1_100_000], None, "x" * 1_100_000),
        (["It is my-own-key"], {"k": "my-own-key"}, ["It is ***", {"k": "***"}]),
    ],
    ids=lambda value: str(value)[:20],
)
async def test_a_result_loses_nothing_and_says_nothing_twice(web, texts, data, result):
    async with mcp_server(web.url, only="reply", headers={"X-Key": "my-own-key"}) as [reply]:
        assert await use(reply, texts=texts, data=data) == result


async def test_an_image_is_a_file_and_an_error_always_says_something(web):
    async with mcp_server(web.url, only=["draw", "reply"]) as [draw, reply]:
        assert await use(draw) == ["A cat", File(b"png", "image/png")]
        with pytest.raises(Exception, match=r'\{"code":"full"\}'):
            await use(reply, texts=[], data={"code": "full"}, fails=True)
        with pytest.raises(Exception, match="says that the call failed"):
            await use(reply, texts=[""], fails=True)


@pytest.mark.parametrize(
    ("target", "args", "timeout", "message"),
    [
        ("no-such-program", [], 60, "'no-such-program'.*No such file"),
        (sys.executable, ["-c", "pass"], 60, "closed"),
        (sys.executable, ["-c", "import sys; sys.stdin.read()"], 0.2, "no answer in 0.2 s"),
    ],
)
async def test_a_program_that_does_not_come_up_is_named(target, args, timeout, message):
    with pytest.raises(AgentConnectionError, match=message):
        async with mcp_server(target, args, connect_timeout=timeout):
            pass


async def test_an_address_that_does_not_answer_is_named_without_its_secrets():
    with socket.socket() as deaf:
        deaf.bind(("127.0.0.1", 0))
        address = f"127.0.0.1:{deaf.getsockname()[1]}"
        with pytest.raises(AgentConnectionError, match=address) as raised:
            async with mcp_server(f"http://me:hunter2@{address}/mcp?key=hunter2"):
                pass
    assert "hunter2" not in str(raised.value)


async def test_a_refused_key_is_reported_as_such(service):
    service.replies["/mcp"] = {"status": 401}
    with pytest.raises(AgentConnectionError, match="HTTP 401 Unauthorized"):
        async with mcp_server(f"{service.url}/mcp"):
            pass


@pytest.mark.file_only
async def test_a_long_number_keeps_its_digits(web, runtime, make_agent):
    async with mcp_server(web.url, only="pay") as tools:
        paying = raw_call("pay", '{"amount": 1.123456789012345678}')
        result = await runtime.run(make_agent(paying, say("Done"), tools=tools), "go")
    assert result.tool_calls[0].result == "paid 1.123456789012345678"
