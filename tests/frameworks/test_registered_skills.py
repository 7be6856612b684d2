import io
import json
import zipfile

import aiohttp
import pytest

from agentkit_client import AgentNotFoundError, AgentRuntime
from agentkit_client.frameworks import RegisteredSkill
from agentkit_client.testing import call, say
from tests.support.tools import approve

pytestmark = pytest.mark.live_only


@pytest.fixture
def register(server):
    async def upload(name, body, files=None, head="", **manifest):
        package = io.BytesIO()
        with zipfile.ZipFile(package, "w") as archive:
            archive.writestr("SKILL.md", f"---\nname: {name}\n{head}---\n{body}")
            for path, content in (files or {}).items():
                archive.writestr(path, content)
        form = aiohttp.FormData({"manifest": json.dumps(manifest)})
        form.add_field("package", package.getvalue(), filename="skill.zip")
        url = f"{server.url}/skills/register"
        async with aiohttp.request("POST", url, data=form) as reply:
            assert reply.status == 200, await reply.text()

    return upload


async def test_its_files_are_read_and_its_scripts_need_approval(server, runtime, register, name):
    files = {"references/a.md": "From the registry", "scripts/show.sh": "cat references/a.md"}
    steps = [call(f"{name}__read_skill_file", path="references/a.md"), call(f"{name}__show")]
    model = server.model.add([*steps, say("Done")])
    await register(name, "Mind ${SERVER_ONLY}.", files, head="params: {tone: dry}\n", model=model)
    asked = []

    async def note(handle, pause):
        asked.extend(each.name for each in pause.tool_calls)
        await approve(handle, pause)

    result = await runtime.run(RegisteredSkill(name, params={"tone": "warm"}), "go", on_pause=note)
    assert [each.result for each in result.tool_calls] == ["From the registry"] * 2
    assert asked == [f"{name}__show"]
    instructions = server.model.requests_to(model)[0].instructions
    assert "Mind ${SERVER_ONLY}.\n\nParameters:\n- tone: warm" in instructions


async def test_a_version_may_be_a_number(server, runtime, register, name):
    model = server.model.add([lambda request: say(request.instructions.splitlines()[0])])
    await register(name, "First", version="1")
    await register(name, "Second", version="2")

    assert (await runtime.run(RegisteredSkill(name), "go", model=model)).text == "Second"
    async with AgentRuntime(server.url, agents=[RegisteredSkill(name, version=1, model=model)]):
        assert (await runtime.run(name, "go")).text == "First"


async def test_a_skill_that_it_mentions_is_its_tool(server, runtime, register, name):
    other = f"{name}_spell"
    await register(other.replace("_", "-"), "Spell.", model=server.model.add([say("Spelled")]))
    model = server.model.add([call(other, request="Check"), say("Done")])
    await register(name, f"Use the {other.replace('_', '-')} skill.", model=model)

    result = await runtime.run(RegisteredSkill(name), "go")
    assert (result.text, result.tool_calls[0].result) == ("Done", "Spelled")


async def test_an_unknown_skill(runtime, name):
    with pytest.raises(AgentNotFoundError, match=f"no skill '{name}' is registered"):
        await runtime.start(RegisteredSkill(name), "go")
