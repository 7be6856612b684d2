"""VeADK's agent, in its own environment. Neither of its tools is pointed at a cloud service."""

from pathlib import Path

import pytest

from tests.agentkit.programs import HOST, running
from tests.agentkit.support import pieces
from tests.support.tools import collect


@pytest.fixture
def builtin(veadk_bin, model, offline, exits, tmp_path):
    def launch(**variables):
        variables |= {
            "MODEL_AGENT_API_KEY": "s3cret-key\r",
            "MODEL_AGENT_API_BASE": f'"{model.url}"',
            "VOLCENGINE_ACCESS_KEY": "made-up",
            "VOLCENGINE_SECRET_KEY": "made-up",
        }
        program = running(veadk_bin / "python", *HOST[1:], home=tmp_path, **offline, **variables)
        return exits.enter_async_context(program)

    return launch


async def test_its_variables_reach_the_model(builtin, model, connect):
    program = await builtin(
        MODEL_AGENT_NAME=" ark-one ",
        AGENT_NAME="guide",
        AGENT_DESCRIPTION="Knows the way.",
        MODEL_AGENT_INSTRUCTION="Fill in {name} yourself.",
        AGENTKIT_STREAMING="true",
        AGENTKIT_TOOLS="web_search, run_code",
        AGENTKIT_TOOL_ID="made-up",
    )
    events = await collect((await connect(await program.url())).stream("private-words"))
    assert pieces(events) == ["You", " said", " private-words"]
    assert events[0].agent_name == "guide"

    [request] = model.requests_to("ark-one")
    assert "Fill in {name} yourself." in request.instructions
    assert "Knows the way." in request.instructions
    assert request.tools.keys() == {"web_search", "run_code"}
    program.process.terminate()
    assert await program.ended() == 0
    assert "s3cret" not in program.output
    assert "private-words" not in program.output


async def test_run_code_goes_to_the_sandbox_url(builtin, veadk_bin, exits, tmp_path, connect):
    script = Path(__file__).parent / "servers" / "sandbox.py"
    sandbox = await exits.enter_async_context(running(veadk_bin / "python", script, home=tmp_path))
    program = await builtin(
        MODEL_AGENT_NAME="ark-two",
        AGENTKIT_TOOLS="run_code",
        TOOL_CODE_SANDBOX_URL=f" {await sandbox.url('running on')}/mcp ",
    )
    result = await (await connect(await program.url())).run('[["run_code", {"code": "1+1"}]]')
    assert "received 1+1" in result.text
    program.process.terminate()
    assert await program.ended() == 0
