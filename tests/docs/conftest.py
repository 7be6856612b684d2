"""Two ways to run a page. Each takes its `replies`, and gives what it `printed` and `sent`."""

import ast
import re
import sys
from types import ModuleType, SimpleNamespace

import anyio
import pytest

from agentkit_client.testing import say
from tests.docs import pages

WITH_TOP_LEVEL_AWAIT = """
import ast, asyncio, pathlib
source = pathlib.Path("page.py").read_bytes()
code = compile(source, "page.py", "exec", ast.PyCF_ALLOW_TOP_LEVEL_AWAIT)
if pending := eval(code):
    asyncio.run(pending)
"""


@pytest.fixture
def script(server, monkeypatch):
    """Gives a page's code with a scripted model in place of its own, and that model's name.

    `replies` maps words to the model's turns. The first whose words end the prompt applies, else
    the first whose words are in the instructions, else the answer is "Hello".
    """
    monkeypatch.setenv("CONDUCTOR_SERVER_URL", server.url)

    def scripted(page, replies):
        def reply(request):
            fitting = [turns for words, turns in replies.items() if request.prompt.endswith(words)]
            fitting += [turns for words, turns in replies.items() if words in request.instructions]
            turn = fitting[0][len(request.tool_results)] if fitting else "Hello"
            return say(turn) if isinstance(turn, str) else turn

        model = server.model.add([reply])
        return re.sub(r"gpt-5(-mini)?", model.removeprefix("openai/"), pages.code_of(page)), model

    return scripted


@pytest.fixture
def play(server, script, monkeypatch, capsys, caplog):
    """Runs a page in this process, and also gives the `names` that it defined."""

    async def run(page, replies=None):
        source, model = script(page, replies or {})
        module = ModuleType("manual_page")  # importable, or its functions would count as closures
        monkeypatch.setitem(sys.modules, module.__name__, module)
        code = compile(source, pages.DOCS / page, "exec", ast.PyCF_ALLOW_TOP_LEVEL_AWAIT)
        if pending := eval(code, vars(module)):
            await pending
        assert [each.message for each in caplog.records if each.name == "agentkit_client"] == []
        printed = capsys.readouterr().out.splitlines()
        return SimpleNamespace(printed=printed, sent=server.model.requests_to(model), names=module)

    return run


@pytest.fixture
def play_apart(server, script, tmp_path):
    """Runs a page in a process of its own, in an empty folder."""

    async def run(page, replies=None, *, typed="\n"):
        source, model = script(page, replies or {})
        (tmp_path / "page.py").write_text(source, encoding="utf-8")
        command = [sys.executable, "-Werror", "-c", WITH_TOP_LEVEL_AWAIT]
        done = await anyio.run_process(command, input=typed.encode(), cwd=tmp_path, check=False)
        assert (done.returncode, done.stderr) == (0, b""), done.stderr.decode()
        printed = done.stdout.decode().splitlines()
        return SimpleNamespace(printed=printed, sent=server.model.requests_to(model))

    return run
