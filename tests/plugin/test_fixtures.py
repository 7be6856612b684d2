"""The plugin in a user's project, where pytest finds it through its entry point."""

import os
import re
import subprocess
import sys
from pathlib import Path

import pytest

PAGE = (Path(__file__).parents[2] / "docs/testing.md").read_text(encoding="utf-8")
FILES = dict(re.findall(r'^```\w+ title="(.+?)"\n(.*?)^```', PAGE, re.MULTILINE | re.DOTALL))
FIRST_TEST = FILES["test_refund.py"]

# The second is pytest-asyncio's reminder to set one of its own options.
WARNINGS = ["-Werror", "-Wignore:The configuration option"]

PLAIN_TESTS = """
import json, socket, urllib.parse, urllib.request
import pytest
from agentkit_client.testing import say

used = []

def test_a_blocking_client(scripted_model):
    used.append(urllib.parse.urlsplit(scripted_model.url))
    body = {"model": scripted_model.add([say("Hello")]), "messages": []}
    url = f"{scripted_model.url}/chat/completions"
    with urllib.request.urlopen(url, json.dumps(body).encode()) as reply:
        assert json.load(reply)["choices"][0]["message"]["content"] == "Hello"

def test_the_server_has_gone():
    with pytest.raises(ConnectionRefusedError):
        socket.create_connection((used[0].hostname, used[0].port))
"""

NO_USE_FOR_IT = """
import sys

def test_imports(pytestconfig):
    assert pytestconfig.pluginmanager.has_plugin("agentkit_client")
    assert not {"agentkit_client", "aiohttp", "msgspec"} & sys.modules.keys()
"""


@pytest.fixture
def run_project(tmp_path):
    """Runs pytest on some files, and gives its report."""

    def run(files, *options, **env):
        for name, source in files.items():
            (tmp_path / name).write_text(source, encoding="utf-8")
        command = [sys.executable, "-m", "pytest", "-q", *WARNINGS, *options]
        done = subprocess.run(
            command, cwd=tmp_path, env=os.environ | env, capture_output=True, text=True, check=False
        )
        return done.stdout + done.stderr

    return run


def assert_passed(report, count):
    assert report.splitlines()[-1].startswith(f"{count} passed in "), report


def test_the_manuals_examples_pass_with_anyio(run_project):
    assert_passed(run_project(FILES, "-p", "no:asyncio"), 5)


def test_the_manuals_examples_pass_with_pytest_asyncio(run_project):
    settings = FILES["pyproject.toml"].replace("anyio_mode", "asyncio_mode")
    assert_passed(run_project(FILES | {"pyproject.toml": settings}), 5)


def test_marked_tests_of_both_plugins_and_plain_ones_pass_together(run_project):
    files = {
        f"test_{mark}.py": f"import pytest\npytestmark = pytest.mark.{mark}\n{FIRST_TEST}"
        for mark in ("anyio", "asyncio")
    }
    files |= {"shop.py": FILES["shop.py"], "test_plain.py": PLAIN_TESTS}
    assert_passed(run_project(files), 4)


def test_a_file_takes_the_place_of_the_stub_whatever_keys_the_shell_has(run_project):
    files = {name: FILES[name] for name in ("shop.py", "pyproject.toml")}
    files["test_file.py"] = FIRST_TEST.replace("stub_server", "file_store")
    report = run_project(files, OPENAI_API_KEY="mine", CONDUCTOR_SECRET_OPENAI_API_KEY="mine")
    assert_passed(report, 1)


def test_a_tool_and_an_approval_take_ten_lines():
    assert len([line for line in FIRST_TEST.splitlines() if line]) <= 10


def test_a_project_with_no_use_for_it_imports_nothing(run_project):
    assert_passed(run_project({"test_other.py": NO_USE_FOR_IT}), 1)


@pytest.mark.live  # it needs Java
def test_a_conductor_that_cannot_start_is_one_message(run_project):
    files = {"test_real.py": "def test_real(local_conductor): ..."}
    report = run_project(files, CONDUCTOR_SERVER_JAR="gone.jar")
    assert "\nCONDUCTOR_SERVER_JAR names gone.jar, which is not a file\n" in report
    assert "raise" not in report


@pytest.mark.own_server
@pytest.mark.timeout(600)
def test_one_real_conductor_serves_the_session(run_project):
    real = FIRST_TEST.replace("stub_server", "local_conductor")
    files = {name: FILES[name] for name in ("shop.py", "pyproject.toml")}
    report = run_project(files | {"test_one.py": real, "test_two.py": real}, "--setup-show")
    assert_passed(report, 2)
    assert report.count("SETUP    S local_conductor") == 1
