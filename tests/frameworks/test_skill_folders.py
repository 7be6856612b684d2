import asyncio
import json

import pytest

from agentkit_client import DefinitionError
from agentkit_client.frameworks import load_skill
from agentkit_client.testing import call, say

MODEL = "openai/gpt-4o"
CLEAN = "---\nname: code-review\ndescription: Reviews code\n---\nRead it.\n\n---\nThen café.\n"
ECHO = "import json, sys\nprint(json.dumps(sys.argv[1:]))\n"


def write(folder, files):
    for path, content in files.items():
        (folder / path).parent.mkdir(parents=True, exist_ok=True)
        (folder / path).write_bytes(content if isinstance(content, bytes) else content.encode())
    return folder


@pytest.fixture
def folder(tmp_path, name):
    files = {
        "SKILL.md": f"---\nname: {name}\n---\nMind ${{SERVER_ONLY}}.",
        "references/rules.md": "No tabs.",
        "scripts/echo.py": ECHO,
        "scripts/broken": "#!/bin/sh\necho bad input >&2; exit 3",
        ".env": "KEY=hidden",
    }
    return write(tmp_path / "skill", files)


@pytest.mark.parametrize(
    "saved",
    [
        CLEAN,
        "\ufeff" + CLEAN,
        CLEAN.replace("\n", "\r\n"),
        CLEAN.replace("\n", "\r"),
        "\n\n" + CLEAN.rstrip(),
        CLEAN.replace("---\n", "---  \n", 2),
        CLEAN.replace(": ", ":\xa0"),
        CLEAN.replace("name: code-review\n", ""),
        CLEAN.replace("code-review", '"code-review"  # the name'),
        CLEAN.replace("Reviews code", ">\n  Reviews\n  code\nlicense: MIT"),
        CLEAN.replace("name:", "argument-hint: [file] [format]\nname:"),
        CLEAN.replace("name:", "allowed-tools: Bash(git add: *), Read\nname:"),
    ],
)
def test_skill_md_as_people_save_it(tmp_path, saved):
    skill = load_skill(write(tmp_path / "code-review", {"SKILL.md": saved}), model=MODEL)
    assert (skill.name, skill.description) == ("code_review", "Reviews code")
    assert skill.instructions == "Read it.\n\n---\nThen café."


@pytest.mark.parametrize(
    ("files", "cause"),
    [
        ({}, "no skill folder at"),
        ({"README.md": CLEAN}, "no SKILL.md in"),
        ({"SKILL.md": "Just text"}, "must begin with front matter"),
        ({"SKILL.md": CLEAN.encode("utf-16")}, "save it as UTF-8"),
        ({"SKILL.md": "---\nname: a: b\nparams: {tone\n---\nGo"}, "(?s)not valid.*line 3"),
        ({"SKILL.md": "---\nhooks: [a] [b]\n---\nGo"}, "has hooks"),
        ({"SKILL.md": "---\nname: [a]\n---\nGo"}, r"\$\.name"),
        ({"SKILL.md": "---\nname: a\n---\n"}, "no instructions"),
        ({"SKILL.md": "---\nhooks:\n  PreToolUse: [x]\n---\nGo"}, "has hooks"),
    ],
)
def test_a_bad_skill_is_refused_with_its_cause(tmp_path, files, cause):
    with pytest.raises(DefinitionError, match=cause):
        load_skill(write(tmp_path / "skill", files), model=MODEL)


@pytest.mark.parametrize(
    "text",
    [
        "Use when: a review is asked for",
        "[beta] Reviews code",
        '"Review" is its job',
        "`ruff` and more",
        "*Careful* reviews",
        "@mentions {and} 100%",
        "Reviews code.\n  Triggers: review, check",
    ],
)
def test_a_value_that_is_not_yaml_is_text(tmp_path, text):
    write(tmp_path, {"SKILL.md": f"---\ndescription: {text}\nname: a\n---\nGo"})
    skill = load_skill(tmp_path, model=MODEL)
    assert (skill.name, skill.description) == ("a", text.replace("\n  ", " "))


async def test_scripts_in_subfolders_are_tools_with_names_of_their_own(tmp_path):
    paths = ["db/up.sh", "db_up.sh", "db/old/down.sh", "db/_util.sh", "_lib/a.sh", "venv/a.sh"]
    files = {f"scripts/{path}": f"echo {path}" for path in paths}
    skill = load_skill(write(tmp_path, {"SKILL.md": CLEAN, **files}), model=MODEL)
    assert {each.name: await each() for each in skill.tools[:-1]} == {
        "code_review__db_up": "db_up.sh\n",
        "code_review__db_up_2": "db/up.sh\n",
        "code_review__db_old_down": "db/old/down.sh\n",
    }


def test_the_model_and_parameters(tmp_path):
    head = "model: openai/own\nparams:\n  tone: dry\n  depth: {default: 2}\n"
    write(tmp_path, {"skill.md": f"---\n{head}---\nGo"})
    skill = load_skill(tmp_path / "skill.md", params={"tone": "warm"})
    assert (skill.model, skill.instructions) == (
        "openai/own",
        "Go\n\nParameters:\n- tone: warm\n- depth: 2",
    )
    with pytest.raises(DefinitionError, match="no parameter 'toen'"):
        load_skill(tmp_path, params={"toen": "warm"})


@pytest.mark.parametrize(
    ("given", "agent", "script"),
    [
        ("code-review", "code_review", "code_review__lint_all"),
        ("2048", "agent_2048", "agent_2048__lint_all"),
        ("校对", "agent_c024018f", "agent_c024018f__lint_all"),
        ("a" * 64, "a" * 64, "a" * 56 + "f074e653"),
    ],
)
def test_names_on_the_server_never_change(tmp_path, given, agent, script):
    files = {"SKILL.md": f"---\nname: {given}\n---\nGo", "scripts/lint-all.sh": ""}
    skill = load_skill(write(tmp_path, files), model=MODEL)
    assert (skill.name, skill.tools[0].name) == (agent, script)


async def test_a_folder_is_started_by_its_path(server, runtime, folder, name):
    arguments = ["two words", "$(touch hacked); ${SERVER_ONLY}"]
    model = server.model.add(
        [
            call(f"{name}__read_skill_file", path="./references/rules.md"),
            [call(f"{name}__echo", arguments=arguments), call(f"{name}__broken")],
            say("Reviewed"),
        ]
    )
    result = await runtime.run(folder, "go", model=model)

    read, echoed, broken = result.tool_calls
    assert (result.text, read.result) == ("Reviewed", "No tabs.")
    assert json.loads(echoed.result) == arguments
    assert "exit code 3: bad input" in broken.error
    assert "Mind ${SERVER_ONLY}." in server.model.requests_to(model)[0].instructions


async def test_reads_stay_inside_the_folder(server, runtime, folder, name):
    outside = write(folder.parent, {"outside.txt": "hidden"}) / "outside.txt"
    (folder / "link.txt").symlink_to(outside)
    paths = ["../outside.txt", str(outside), "link.txt", ".env", "references/rules.md"]
    model = server.model.add([[call(f"{name}__read_skill_file", path=p) for p in paths], say("No")])
    skill = load_skill(folder, model=model)
    (folder / "references/rules.md").unlink()
    (folder / "references/rules.md").symlink_to(outside)

    result = await runtime.run(skill, "go")
    kinds = [each.error.partition(":")[0] for each in result.tool_calls]
    assert kinds == ["FileNotFoundError"] * 4 + ["PermissionError"]


async def test_scripts_can_need_approval(server, runtime, folder, name):
    model = server.model.add([call(f"{name}__echo"), say("Ran")])
    handle = await runtime.start(load_skill(folder, model=model, approval_required=True), "go")
    assert (await handle.wait_until_waiting()).tool_calls[0].name == f"{name}__echo"
    await handle.reject()
    assert (await handle.wait_for_result()).tool_calls == []


async def test_an_agent_file_is_a_tool(server, runtime, folder, name):
    def play(request):
        if "Find fault." in request.instructions:
            return say("Too long")
        return say("Done") if request.tool_results else call(f"{name}__critic", request="Look")

    write(folder, {"critic-agent.md": "Find fault."})
    result = await runtime.run(load_skill(folder, model=server.model.add([play])), "go")
    assert (result.text, result.tool_calls[0].result) == ("Done", "Too long")


async def test_a_map_over_a_bad_skill_fails_once(runtime, folder):
    with pytest.raises(DefinitionError, match="needs a model"):
        await anext(runtime.map(folder, ["a", "b"]))


async def test_what_a_script_has_started_ends_with_its_call(tmp_path):
    connections = asyncio.Queue()
    async with await asyncio.start_server(
        lambda *ends: connections.put_nowait(ends), "127.0.0.1"
    ) as listener:
        port = listener.sockets[0].getsockname()[1]
        script = f"(exec 3<>/dev/tcp/127.0.0.1/{port}; read -u 3) & wait"
        folder = write(tmp_path, {"SKILL.md": CLEAN, "scripts/hold.sh": script})
        running = asyncio.create_task(load_skill(folder, model=MODEL).tools[0]())
        reader, writer = await connections.get()
        running.cancel()
        await asyncio.wait([running])
        assert await reader.read() == b""
        writer.close()
