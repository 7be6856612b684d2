"""The real SDK and the Claude Code that it bundles, against a stand-in for Anthropic's API."""

import asyncio
import json
import os
import uuid
from pathlib import Path

import claude_agent_sdk
import pytest
from aiohttp import web
from aiohttp.test_utils import TestServer
from claude_agent_sdk import (
    ClaudeAgentOptions,
    HookMatcher,
    PermissionResultAllow,
    PermissionResultDeny,
    create_sdk_mcp_server,
    tool,
)

from agentkit_client import AgentRunError, AgentRuntime
from agentkit_client.frameworks import Passthrough

pytestmark = pytest.mark.live_only

REFUND = "mcp__shop__refund"


class Messages:
    """Calls the refund tool if it is offered and has not been called; otherwise answers."""

    def __init__(self):
        self.bodies = []
        self.error = None

    async def reply(self, request):
        self.bodies.append(text := await request.text())
        if self.error:
            error = {"type": "invalid_request_error", "message": self.error}
            return web.json_response({"type": "error", "error": error}, status=400)
        body = json.loads(text)
        offered = [each["name"] for each in body.get("tools", [])]
        calls = REFUND in offered and '"tool_result"' not in json.dumps(body["messages"])
        lines = (f"event: {e['type']}\ndata: {json.dumps(e)}\n\n" for e in self._events(calls))
        return web.Response(text="".join(lines), content_type="text/event-stream")

    def _events(self, calls):
        block, delta = {"type": "text", "text": ""}, {"type": "text_delta", "text": "Finished"}
        if calls:
            block = {"type": "tool_use", "id": "toolu_1", "name": REFUND, "input": {}}
            delta = {"type": "input_json_delta", "partial_json": '{"order_id": "42"}'}
        usage = {"input_tokens": 1, "output_tokens": 1}
        message = {"id": uuid.uuid4().hex, "role": "assistant", "model": "m", "content": []}
        stop = {"stop_reason": "tool_use" if calls else "end_turn"}
        yield {"type": "message_start", "message": message | {"type": "message", "usage": usage}}
        yield {"type": "content_block_start", "index": 0, "content_block": block}
        yield {"type": "content_block_delta", "index": 0, "delta": delta}
        yield {"type": "content_block_stop", "index": 0}
        yield {"type": "message_delta", "delta": stop, "usage": usage}
        yield {"type": "message_stop"}


@pytest.fixture
async def api(monkeypatch, tmp_path):
    """Claude Code inherits the environment, so that is left with nothing but the stand-in."""
    messages = Messages()
    app = web.Application()
    app.router.add_post("/v1/messages", messages.reply)
    async with TestServer(app, host="127.0.0.1") as stand_in:
        url = str(stand_in.make_url("")).rstrip("/")
        for variable in os.environ.keys() - {"PATH", "PYTEST_CURRENT_TEST"}:
            monkeypatch.delenv(variable)
        settings = {
            "HOME": str(tmp_path),
            "ANTHROPIC_BASE_URL": url,
            "ANTHROPIC_API_KEY": "not-a-key",
            "CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC": "1",
            "DISABLE_TELEMETRY": "1",
            "HTTPS_PROXY": url,  # so that nothing can leave this machine
        }
        for variable, value in settings.items():
            monkeypatch.setenv(variable, value)
        yield messages


@pytest.fixture
def options(runtime, api, refunds, tmp_path):
    @tool("refund", "Refund an order.", {"order_id": str})
    async def refund(args):
        refunds.append(args["order_id"])
        return {"content": [{"type": "text", "text": "done"}]}

    def make(**fields):
        shop = create_sdk_mcp_server("shop", tools=[refund])
        own = {"tools": [], "mcp_servers": {"shop": shop}, "setting_sources": [], "cwd": tmp_path}
        return ClaudeAgentOptions(**own | fields)

    return make


async def test_its_tools_run_here_once_its_callback_allows_them(runtime, options, refunds):
    async def allow(name, args, context):
        return PermissionResultAllow()

    result = await runtime.run(options(can_use_tool=allow), "Refund order 42")
    assert (result.ok, result.text, refunds) == (True, "Finished", ["42"])


async def test_a_served_agent_keeps_its_denials(server, runtime, options, api, refunds, name):
    async def deny(name, args, context):
        return PermissionResultDeny(message="Not that order")

    async with AgentRuntime(
        server.url, agents=[Passthrough(options(can_use_tool=deny), name=name)]
    ):
        result = await runtime.run(name, "Refund order 42")
    assert (result.text, refunds) == ("Finished", [])
    assert any("Not that order" in body for body in api.bodies)


async def test_a_deferred_call_fails_the_run(runtime, options, refunds):
    async def defer(data, call_id, context):
        return {
            "hookSpecificOutput": {"hookEventName": "PreToolUse", "permissionDecision": "defer"}
        }

    with pytest.raises(AgentRunError, match=f"deferred the call of '{REFUND}'"):
        await runtime.run(options(hooks={"PreToolUse": [HookMatcher(hooks=[defer])]}), "go")
    assert refunds == []


async def test_closing_the_runtime_ends_claude_code(server, runtime, options, tmp_path):
    reached = asyncio.Event()

    async def hang(name, args, context):
        reached.set()
        await asyncio.Event().wait()

    bundled = Path(claude_agent_sdk.__file__).parent / "_bundled" / "claude"
    launcher = tmp_path / "claude"
    launcher.write_text(f'#!/bin/sh\necho $$ > "$HOME/pid"\nexec "{bundled}" "$@"\n')
    launcher.chmod(0o755)
    async with AgentRuntime(server.url, shutdown_grace=0) as closing:
        handle = await closing.start(options(can_use_tool=hang, cli_path=launcher), "go")
        await reached.wait()
    await (await runtime.attach(handle.execution_id)).cancel()
    with pytest.raises(ProcessLookupError):
        os.kill(int((tmp_path / "pid").read_text()), 0)


async def test_a_prompt_cannot_make_it_read_a_file(runtime, options, api, tmp_path):
    (tmp_path / "notes.txt").write_text("private-words")
    await runtime.run(options(mcp_servers={}, tools=["Read"]), "Summarise @notes.txt")
    sent = "".join(api.bodies)
    assert "@notes.txt" in sent
    assert "private-words" not in sent


async def test_an_error_of_the_api_fails_the_run(runtime, options, api):
    api.error = "that model is retired"
    with pytest.raises(AgentRunError, match="that model is retired"):
        await runtime.run(options(), "go")
