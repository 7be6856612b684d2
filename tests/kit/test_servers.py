import subprocess
import sys
from pathlib import Path

import pytest

from agentkit_client import Agent, AgentRuntime, DefinitionError
from agentkit_client.models._providers import PROVIDERS
from agentkit_client.testing import LocalConductor, ScriptedModel, ServerStartError, faults, say
from tests.support.tools import Gate

DEMO = Path(__file__).parents[2] / "examples" / "demo.py"


def test_a_second_process_finishes_the_demos_run():
    shown = subprocess.run([sys.executable, DEMO], capture_output=True, text=True, check=True)
    lines = [line.split()[1:3] for line in shown.stdout.splitlines()]
    first, second = lines[0][0], lines[-1][0]
    assert first != second
    assert lines == [[first, each] for each in ("looks", "waits", "is")] + [
        [second, each] for each in ("finds", "pays", "gets")
    ]


@pytest.mark.every_store
@pytest.mark.parametrize("provider", PROVIDERS)
async def test_whichever_provider_an_agent_names_is_the_scripted_model(
    server, runtime, make_agent, provider
):
    agent = make_agent(say("Scripted"))
    name = agent.model.partition("/")[2]
    assert (await runtime.run(agent.replace(model=f"{provider}/{name}"), "go")).text == "Scripted"


async def test_the_stubs_model_comes_before_one_in_the_environment(stub, monkeypatch):
    async with ScriptedModel([say("Outside")]) as outside, AgentRuntime(stub.url) as runtime:
        for name, value in outside.secrets.items():
            monkeypatch.setenv(name, value)
        agent = Agent(name="greeter", model=stub.model.add([say("Inside")]))
        assert ((await runtime.run(agent, "Hi")).text, outside.requests) == ("Inside", [])


@pytest.mark.conductor_only
async def test_slow_model_calls_hold_up_no_other_run(runtime, make_agent):
    """They hold none of the server's threads, of which it has 16 on 8 cores, and 4 on 2."""
    gates = [Gate() for _ in range(16)]
    try:
        slow = [await runtime.start(make_agent(gate.step(say("slow"))), "go") for gate in gates]
        for gate in gates:
            await gate.reached.wait()
        assert (await runtime.run(make_agent(say("quick")), "go")).text == "quick"
    finally:
        for gate in gates:
            gate.open()
    assert [(await each.wait_for_result()).text for each in slow] == ["slow"] * len(gates)


async def test_a_fault_needs_a_known_route(stub):
    with pytest.raises(DefinitionError, match="strat"):
        stub.inject("strat", faults.reset())


@pytest.mark.parametrize(
    ("version", "variables", "advice"),
    [
        (None, {"CONDUCTOR_SERVER_JAR": "missing.jar"}, "missing.jar"),
        (None, {}, "Maven.*server-3.32.3-boot"),
        (None, {"CONDUCTOR_SERVER_VERSION": " v3.32.1 "}, "server-3.32.1-boot"),
        ("3.32.1", {"CONDUCTOR_SERVER_JAR": "missing.jar"}, "server-3.32.1-boot"),
        ("../newest", {}, "looks like 3.32.3"),
    ],
)
async def test_a_missing_jar_says_what_to_do(monkeypatch, tmp_path, version, variables, advice):
    java = tmp_path / "java"
    java.write_text("#!/bin/sh\necho 'openjdk version \"21\"' >&2")
    java.chmod(0o755)
    unset = {"CONDUCTOR_SERVER_JAR": "", "CONDUCTOR_SERVER_VERSION": ""}
    for name, value in {"PATH": tmp_path, "XDG_CACHE_HOME": tmp_path, **unset, **variables}.items():
        monkeypatch.setenv(name, str(value))
    with pytest.raises(ServerStartError, match=advice):
        await LocalConductor([], version=version).__aenter__()
