"""`python -m agentkit_client.agentkit`: its variables and its signals."""

import signal
import socket
import uuid

import pytest

from agentkit_client import AgentRunError, DefinitionError
from agentkit_client.agentkit import run_host
from agentkit_client.testing import say
from tests.agentkit.programs import HOST, running
from tests.agentkit.support import invoke, refusal

AGENT = """
import asyncio, signal, time

class Slow:
    async def __call__(self, invocation):
        released = asyncio.Event()
        asyncio.get_running_loop().add_signal_handler(signal.SIGUSR1, released.set)
        yield "first "
        if invocation.prompt == "hold":
            await released.wait()
        if invocation.prompt == "block":
            time.sleep(600)
        yield "second"

    async def aclose(self):
        print("agent closed", flush=True)

root_agent = Slow()

class Holder:
    ROOT_AGENT = root_agent
"""
MODEL = {"MODEL_AGENT_NAME": "m", "MODEL_AGENT_API_KEY": "k"}
CLOUD = {**MODEL, "VOLCENGINE_ACCESS_KEY": "a", "VOLCENGINE_SECRET_KEY": "s"}
ECHO = {"AGENTKIT_AGENT_CLASS": "tests.agentkit.support:echo"}


@pytest.fixture
def start(tmp_path, exits):
    (tmp_path / "mine.py").write_text(AGENT)

    def launch(**variables):
        variables = {"AGENTKIT_AGENT_CLASS": "mine", "PYTHONWARNINGS": "error", **variables}
        return exits.enter_async_context(running(*HOST, home=tmp_path, **variables))

    return launch


async def test_by_default_it_is_basic_and_on_loopback(start, http):
    program = await start(AGENTKIT_BIND_HOST="", AGENTKIT_STREAMING=" ", AGENTKIT_TOOLS="run_code")
    assert await (await invoke(http, await program.url())).json() == "first second"
    assert "AGENTKIT_TOOLS is not used" in program.output


async def test_variables_as_an_env_file_leaves_them(start, http):
    program = await start(
        AGENTKIT_AGENT_CLASS=' "mine.py:Holder"\r',
        AGENTKIT_MODE="Server ",
        AGENTKIT_BIND_HOST="'127.0.0.1'",
        AGENTKIT_CORS_ORIGINS="https://a.test, https://b.test/,",
        PORT=" 0\r",
    )
    reply = await http.get(f"{await program.url()}/list-apps", headers={"Origin": "https://b.test"})
    assert await reply.json() == ["agent"]


async def test_sigterm_lets_a_run_end_and_then_closes_the_agent(start, connect, http):
    program = await start(AGENTKIT_STREAMING="TRUE", AGENTKIT_MAX_INVOCATIONS="1")
    url = await program.url()
    handle = await (await connect(url)).start("hold")
    await anext(handle.stream())
    assert await refusal(await invoke(http, url)) == (503, "ServiceUnavailable")

    program.process.terminate()
    await program.until("Stopping")
    assert "agent closed" not in program.output
    program.process.send_signal(signal.SIGUSR1)
    assert (await handle.wait_for_result()).text == "first second"
    assert await program.ended() == 0
    assert program.output.endswith("agent closed\n")


async def test_a_run_that_outlasts_the_grace_is_told_why(start, connect):
    program = await start(AGENTKIT_MODE="stream", AGENTKIT_SHUTDOWN_GRACE="0.05")
    handle = await (await connect(await program.url())).start("hold")
    await anext(handle.stream())
    program.process.terminate()
    with pytest.raises(AgentRunError, match="shutting down"):
        await handle.wait_for_result()
    await program.until("agent closed")


async def test_an_open_connection_gets_503_during_the_drain(start, connect, http):
    program = await start(AGENTKIT_MODE="stream")
    url = await program.url()
    handle = await (await connect(url)).start("hold")
    await anext(handle.stream())
    await (await http.get(f"{url}/ping")).read()

    program.process.terminate()
    await program.until("Stopping")
    assert await (await http.get(f"{url}/liveness")).json() == {"status": "alive"}
    assert await refusal(await invoke(http, url)) == (503, "ServiceUnavailable")
    program.process.send_signal(signal.SIGUSR1)
    assert (await handle.wait_for_result()).ok


async def test_a_second_ctrl_c_cancels_the_runs(start, connect):
    program = await start(AGENTKIT_MODE="stream", AGENTKIT_SHUTDOWN_GRACE="600")
    handle = await (await connect(await program.url())).start("hold")
    await anext(handle.stream())
    program.process.send_signal(signal.SIGINT)
    await program.until("Stopping")
    program.process.send_signal(signal.SIGINT)
    with pytest.raises(AgentRunError, match="shutting down"):
        await handle.wait_for_result()
    await program.until("agent closed")


async def test_the_grace_holds_while_the_agent_blocks_the_loop(start, connect):
    program = await start(AGENTKIT_MODE="stream", AGENTKIT_SHUTDOWN_GRACE="0.05")
    handle = await (await connect(await program.url())).start("block")
    await anext(handle.stream())
    program.process.terminate()
    assert await program.ended() == 1
    assert "the agent was still busy" in program.output


async def test_a_failed_start_up_is_one_line(start):
    program = await start(AGENTKIT_AGENT_CLASS="")
    assert await program.ended() == 1
    assert program.output == (
        "error: the built-in agent needs these variables set: "
        "MODEL_AGENT_NAME, MODEL_AGENT_API_KEY\n"
    )


async def test_a_port_in_use_is_named(start):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        port = taken.getsockname()[1]
        program = await start(PORT=str(port))
        assert await program.ended() == 1
    assert f"error: cannot listen on 127.0.0.1 port {port}" in program.output


@pytest.mark.parametrize(
    ("variables", "cause"),
    [
        ({"MODEL_AGENT_NAME": "m", "MODEL_AGENT_API_KEY": " "}, "set: MODEL_AGENT_API_KEY$"),
        ({**CLOUD, "AGENTKIT_TOOLS": "web_search, shell"}, "'shell'"),
        ({**ECHO, "AGENTKIT_TOOLS": "shell"}, "'shell'"),
        ({**MODEL, "AGENTKIT_TOOLS": "Web_Search,"}, "ACCESS_KEY, VOLCENGINE_SECRET_KEY$"),
        ({**CLOUD, "AGENTKIT_TOOLS": "run_code"}, "run_code .* set: TOOL_CODE_SANDBOX_URL$"),
        ({**CLOUD, "AGENTKIT_TOOLS": "run_code", "TOOL_CODE_SANDBOX_URL": "x"}, "MCP address"),
        ({**MODEL, "AGENT_NAME": "my agent"}, "AGENT_NAME"),
        ({**ECHO, "AGENTKIT_STREAMING": "maybe"}, "AGENTKIT_STREAMING"),
        ({**ECHO, "AGENTKIT_MODE": "sse"}, "AGENTKIT_MODE"),
        ({**ECHO, "PORT": "http"}, "PORT"),
        ({**ECHO, "PORT": "65536"}, "PORT"),
        ({**ECHO, "AGENTKIT_MAX_INVOCATIONS": "1.5"}, "AGENTKIT_MAX_INVOCATIONS"),
        ({**ECHO, "AGENTKIT_IDLE_TIMEOUT": "nan"}, "AGENTKIT_IDLE_TIMEOUT"),
        ({"AGENTKIT_AGENT_CLASS": "no_such_module"}, "no module named 'no_such_module'"),
        ({"AGENTKIT_AGENT_CLASS": ":agent"}, "must look like"),
        ({"AGENTKIT_AGENT_CLASS": "json"}, "no ROOT_AGENT or root_agent"),
        ({"AGENTKIT_AGENT_CLASS": "json:missing"}, "no attribute 'missing'"),
        ({"AGENTKIT_AGENT_CLASS": "json:loads"}, "cannot be hosted"),
    ],
)
def test_a_bad_variable_fails_the_start_up(variables, cause):
    with pytest.raises(DefinitionError, match=cause):
        run_host({"PORT": "0", **variables})


async def test_the_missing_extra_is_named(start, tmp_path):
    (tmp_path / "veadk.py").write_text("raise ModuleNotFoundError(name='veadk')")
    program = await start(AGENTKIT_AGENT_CLASS="", **MODEL)
    assert await program.ended() == 1
    assert "[veadk]" in program.output


async def test_an_agent_runs_on_the_conductor_that_the_environment_names(
    server, start, tmp_path, connect
):
    model = server.model.add([say("Hello")])
    name = f"hosted_{uuid.uuid4().hex[:8]}"
    source = f"from agentkit_client import Agent\nROOT_AGENT = Agent({name=}, {model=})"
    (tmp_path / "durable.py").write_text(source)
    program = await start(
        AGENTKIT_AGENT_CLASS="durable", CONDUCTOR_SERVER_URL=server.url, **server.model.secrets
    )
    assert (await (await connect(await program.url())).run("hi")).text == "Hello"
    program.process.terminate()
    assert await program.ended() == 0
