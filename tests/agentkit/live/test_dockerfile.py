"""The Dockerfile's steps, carried out in a folder, since the tests have no container engine."""

import json
import os
import shlex
import shutil
import subprocess
import sys

import pytest

from tests.agentkit.programs import ROOT, running

LINES = (ROOT / "examples" / "agentkit" / "Dockerfile").read_text().splitlines()
STEPS = [line.split(" ", 1) for line in LINES if line and not line.startswith("#")]
SETTINGS = dict(STEPS)
ENV = dict(pair.split("=") for pair in SETTINGS["ENV"].split())


@pytest.fixture
def image(tmp_path):
    """Built with no extras. Gives the last working directory, and the PATH."""
    subprocess.run([sys.executable, "-m", "venv", tmp_path / "python"], check=True)
    path = f"{tmp_path / 'python' / 'bin'}{os.pathsep}{os.environ['PATH']}"
    for instruction, argument in STEPS:
        if instruction == "WORKDIR":
            (workdir := tmp_path / argument.lstrip("/")).mkdir()
        elif instruction == "COPY":
            *sources, target = shlex.split(argument)
            for source in (ROOT / name for name in sources):
                (shutil.copytree if source.is_dir() else shutil.copy)(source, workdir / target)
        elif instruction == "RUN":
            env = {**os.environ, "PATH": path, "EXTRAS": ""}
            subprocess.run(argument, shell=True, cwd=workdir, env=env, check=True)
    return workdir, path


async def test_its_install_and_entry_commands(image, connect):
    assert SETTINGS["USER"] == "10001:10001"
    assert (ENV["AGENTKIT_BIND_HOST"], ENV["PORT"]) == ("0.0.0.0", "8000")

    workdir, path = image
    variables = {"AGENTKIT_BIND_HOST": "127.0.0.1", "AGENTKIT_AGENT_CLASS": "greeter", "PATH": path}
    async with running(*json.loads(SETTINGS["ENTRYPOINT"]), home=workdir, **variables) as program:
        result = await (await connect(await program.url())).run("Hi", user_id="ada")
    assert result.text == "Hello, ada. Your message number 1 was: Hi"
