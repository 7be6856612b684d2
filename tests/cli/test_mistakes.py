"""A mistake gets one message that names it, and its exit code. `Program` refuses a traceback."""

import sys

import anyio
import pytest

from agentkit_client.testing import faults
from tests.cli.program import COMMAND

IMPORT = "from agentkit_client import Agent\n"
MODULES = {
    "shop.py": IMPORT + "support = Agent(name='a', model='openai/b')\nn = 1",
    "unnamed.py": IMPORT + "\nagent = Agent(name='a b', model='openai/b')",
    "typo.py": "import os\nos.nothing",
    "time.py": "",
}


@pytest.mark.parametrize(
    ("args", "message"),
    [
        (["run", "nowhere:agent", "go"], "cannot import nowhere: ModuleNotFoundError"),
        (["run", "shop:suport", "go"], "shop has no 'suport'; try shop:support"),
        (["run", "shop.py", "go"], "name an agent of shop.py; try shop.py:support"),
        (["run", "gone.py:agent", "go"], "there is no file gone.py"),
        (["run", "typo:agent", "go"], "has no attribute 'nothing' (typo.py, line 2)"),
        (["deploy", "unnamed:agent"], "such as 'billing_agent' (unnamed.py, line 3)"),
        (["deploy", "time.py:agent"], "another module is named 'time' already"),
        (["deploy", "shop:n"], "expected an Agent, not int"),
        (["serve", "support"], "'support' must be module:attribute"),
        (["run", "shop:support"], "the prompt is blank"),
        (["run", "shop:support", b"caf\xe9"], "is not UTF-8 text"),
        (["watch", "id", "--timeout", "0"], "must be above zero"),
        (["list", "--status", "done"], "'done' is none of RUNNING"),
        (["status", "id", "--url", "ftp://127.0.0.1"], "must look like http(s)://"),
        (["respond", "id"], "give either an answer or --data"),
        (["respond", "id", "--data", "[1]"], "--data must be a JSON object"),
    ],
    ids=lambda value: value if isinstance(value, str) else value[0],
)
async def test_a_usage_mistake_exits_with_2(offline, args, message):
    for name, source in MODULES.items():
        (offline.folder / name).write_text(source)
    done = await offline(*args)
    assert (done.code, done.out) == (2, "")
    assert message in done.err


async def test_a_piped_prompt_must_be_utf8(offline):
    done = await offline("run", "anyone", stdin="café".encode("utf-16"))
    assert done.code == 2
    assert done.err.startswith("error: standard input is not UTF-8 text")


async def test_a_missing_prompt_is_not_waited_for_at_a_terminal(offline):
    async with offline.on_terminal("run", "anyone") as terminal:
        assert await terminal.exit_code() == 2
    assert terminal.screen == "error: give a prompt as an argument, or pipe one in\n"


@pytest.mark.parametrize("args", [("run", "nobody_at_all", "go"), ("status", "nobody_at_all")])
async def test_what_the_server_does_not_have_exits_with_4(cli, runtime, args):
    await runtime.health()  # a file that does not exist yet is another mistake
    done = await cli(*args)
    assert (done.code, done.out) == (4, "")
    assert "nobody_at_all" in done.err


async def test_a_closed_standard_input_is_no_prompt(offline):
    command = ["sh", "-c", '"$@" <&-', "sh", *COMMAND, "run", "anyone"]
    done = await anyio.run_process(command, env=offline.env, check=False)
    assert (done.returncode, done.stderr[:20]) == (2, b"error: give a prompt")


async def test_no_server_exits_with_5(offline):
    done = await offline("list")
    assert done.code == 5
    assert offline.env["CONDUCTOR_SERVER_URL"] in done.err


@pytest.mark.stub_only
async def test_a_refusal_exits_with_5(server, cli):
    server.inject("*", faults.status(403))
    done = await cli("status", "id")
    assert done.code == 5
    assert "403" in done.err


async def test_a_missing_extra_gives_its_install_command():
    without_typer = "import sys, agentkit_client.cli as c; sys.modules['typer'] = None; c.main()"
    done = await anyio.run_process([sys.executable, "-c", without_typer], check=False)
    [message] = done.stderr.decode().splitlines()
    assert done.returncode == 2
    assert message.startswith("error: typer is not installed. Get it with: pip install ")
    assert "[cli]" in message
