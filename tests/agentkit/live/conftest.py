"""The real Python servers, and our host with the same ADK agent."""

import asyncio
import contextlib
import json
import shutil
import sys
from pathlib import Path
from types import SimpleNamespace

import pytest

from agentkit_client.testing import ScriptedModel, call, say
from tests.agentkit.programs import ROOT, running


def obey(request):
    """A prompt of JSON is the calls to make. Anything else is answered with the user's prompts."""
    messages = request.body["messages"]
    if messages[-1]["role"] == "tool":
        return say(f"The tool said {request.tool_results[-1]}")
    prompts = [text for role, text in request.messages if role == "user"]
    if prompts[-1].startswith("["):
        return [call(name, **args) for name, args in json.loads(prompts[-1])]
    return say("You said " + " and ".join(prompts), cut_short=prompts[-1] == "ramble")


@pytest.fixture(scope="package")
async def model():
    async with ScriptedModel([obey]) as model:
        yield model


@pytest.fixture(scope="package")
def veadk_bin():
    folder = ROOT / ".venv-veadk" / "bin"
    assert folder.is_dir(), "`make test-live` builds this environment"
    return folder


@pytest.fixture(scope="package")
async def offline():
    """Variables that turn any request for another machine into a failure of the tests."""
    attempts = []

    async def note(reader, writer):
        attempts.append(await reader.readline())
        writer.close()

    async with await asyncio.start_server(note, "127.0.0.1") as proxy:
        url = f"http://127.0.0.1:{proxy.sockets[0].getsockname()[1]}"
        yield {"HTTP_PROXY": url, "HTTPS_PROXY": url, "NO_PROXY": "127.0.0.1"}
    assert attempts == []


@pytest.fixture(scope="package")
async def urls(model, offline, veadk_bin, tmp_path_factory):
    home = tmp_path_factory.mktemp("servers")
    shutil.copytree(Path(__file__).parent / "servers", home, dirs_exist_ok=True)
    commands = {
        "vendor": (veadk_bin / "python", "vendor.py"),
        "ours": (sys.executable, "ours.py"),
        "adk": (Path(sys.executable).with_name("adk"), "api_server", "--port=0", "--no-reload"),
    }
    async with contextlib.AsyncExitStack() as exits:
        programs = {}
        for name, command in commands.items():
            program = running(*command, home=home, MODEL_URL=model.url, **offline)
            programs[name] = await exits.enter_async_context(program)
        found = {"adk-server": await programs["adk"].url("running on")}
        for name in ("vendor", "ours"):
            for mode in ("basic", "stream", "server"):
                found[f"{name}-{mode}"] = await programs[name].url(f"{mode} on")
        found["vendor-plain"] = await programs["vendor"].url("plain on")
        yield found


@pytest.fixture
def target(request, urls):
    """A server and a way to call it, from a parameter such as `ours-server/run_sse`."""
    name, _, route = request.param.partition("/")
    options = {"app": "demo", "streaming": route == "run_sse"} if route else {}
    return SimpleNamespace(name=name, url=urls[name], options=options, route=route)


@pytest.fixture
async def client(target, connect):
    return await connect(target.url, **target.options)
