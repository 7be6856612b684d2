"""The package as a new user gets it: with pip, in an empty folder, with only the tutorial."""

import os
import re
import subprocess
import venv

import anyio
import pytest

from agentkit_client.testing import call, say
from tests.docs import pages

TUTORIAL = pages.read("index.md")
SCRIPT = [
    call("look_up", order_id="42"),
    call("refund", order_id="42", amount=19.5),
    say("I have refunded 19.50 for your teapot."),
]

pytestmark = pytest.mark.fixed_names


@pytest.fixture(scope="module", params=["wheel", "git"])
def programs(request, pytestconfig, tmp_path_factory):
    """The `bin` folder of an environment that has only this package."""
    root, folder = pytestconfig.rootpath, tmp_path_factory.mktemp("installed")
    venv.create(folder, with_pip=True)
    pip, package = [folder / "bin" / "pip", "--quiet"], f"git+{root.as_uri()}"
    if request.param == "wheel":
        subprocess.run([*pip, "wheel", "--no-deps", root], cwd=folder, check=True)
        [package] = folder.glob("*.whl")
    subprocess.run([*pip, "install", "--no-compile", package], check=True)
    return folder / "bin"


async def test_the_tutorial_prints_what_it_shows(programs, server, tmp_path):
    model = server.model.add(SCRIPT)
    for name, code in re.findall(r'```python title="(.+?)"\n(.*?)```', TUTORIAL, re.DOTALL):
        (tmp_path / name).write_text(code.replace("openai/gpt-5", model), encoding="utf-8")
    env = {name: value for name, value in os.environ.items() if name != "PYTHONPATH"}
    env["CONDUCTOR_SERVER_URL"] = server.url
    sessions = re.findall(r"```console\n\$ python (\S+)\n(.*?)```", TUTORIAL, re.DOTALL)

    assert [name for name, _ in sessions] == ["ask.py", "approve.py"]
    for name, shown in sessions:
        command = [programs / "python", "-Werror", name]
        done = await anyio.run_process(command, cwd=tmp_path, env=env, check=False)
        assert (done.stdout.decode(), done.stderr.decode()) == (shown, "")


def test_it_has_types_and_names_the_extra_that_a_command_needs(programs):
    done = subprocess.run([programs / "agentkit-client", "--help"], capture_output=True, text=True)
    assert (done.returncode, "[cli]" in done.stderr) == (2, True)
    assert list(programs.parent.glob("lib/*/site-packages/agentkit_client/py.typed"))
