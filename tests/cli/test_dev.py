import json
import signal
import socket

import pytest

from agentkit_client import Agent, AgentConnectionError, AgentRuntime, HttpOptions
from agentkit_client.testing import ScriptedModel, say


@pytest.mark.own_server
@pytest.mark.timeout(600)
async def test_dev_runs_a_conductor_with_this_shells_model(offline):
    command = ("dev", "--port", "0", "--data-dir", "data", "--json")
    async with ScriptedModel([say("Hello")]) as model:
        keys = {"OPENAI_API_KEY": "scripted", "OPENAI_BASE_URL": model.url}
        async with offline.on_terminal(*command, patience=500, **keys) as terminal:
            try:
                await terminal.shows('"}\n')
                url = json.loads(terminal.screen.splitlines()[-1])["url"]
                async with AgentRuntime(url) as runtime:
                    result = await runtime.run(Agent(name="greeter", model="openai/any"), "Hi")
            finally:
                terminal.process.send_signal(signal.SIGINT)  # a kill would leave Java running
                code = await terminal.exit_code()

    assert (code, result.text) == (0, "Hello")
    assert (offline.folder / "data/conductor.log").stat().st_size
    with pytest.raises(AgentConnectionError):
        async with AgentRuntime(url, http=HttpOptions(retries=0)) as runtime:
            await runtime.client.list_agents()


@pytest.mark.live  # it needs Java
async def test_dev_names_a_port_that_is_taken(offline):
    (offline.folder / "unused.jar").touch()
    with socket.create_server(("127.0.0.1", 0)) as taken:
        port = str(taken.getsockname()[1])
        done = await offline("dev", "--port", port, CONDUCTOR_SERVER_JAR="unused.jar")
    assert done.code == 5
    assert f"error: cannot listen on port {port}" in done.err
