"""The package as a new user gets it: with pip, in an empty folder, with only the README."""

import os
import re
import subprocess
import venv

import pytest


@pytest.mark.parametrize("source", ["wheel", "git"])
def test_the_readme_example_runs_where_the_package_is_installed(source, pytestconfig, tmp_path):
    root, programs = pytestconfig.rootpath, tmp_path / "env" / "bin"
    env = {name: value for name, value in os.environ.items() if name != "PYTHONPATH"}

    def run(program, *arguments, exit_code=0):
        command = [programs / program, *arguments]
        done = subprocess.run(command, cwd=tmp_path, env=env, capture_output=True, text=True)
        assert done.returncode == exit_code, done.stderr
        return done

    venv.create(tmp_path / "env", with_pip=True)
    package = f"git+{root.as_uri()}"
    if source == "wheel":
        run("pip", "wheel", "--no-deps", root)
        [package] = tmp_path.glob("*.whl")
    run("pip", "install", "--no-compile", package)

    readme = (root / "README.md").read_text(encoding="utf-8")
    example, output = re.search(r"```python\n(.*?)```\s+```text\n(.*?)```", readme, re.S).groups()
    (tmp_path / "example.py").write_text(example, encoding="utf-8")
    done = run("python", "-W", "error", "example.py")
    assert (done.stdout, done.stderr) == (output, "")

    assert list(tmp_path.glob("env/lib/*/site-packages/agentkit_client/py.typed"))
    assert "[cli]" in run("agentkit-client", "--help", exit_code=2).stderr  # how to get the extra
