import json
import shutil
import subprocess
import sys
from pathlib import Path


def test_the_api_under_pyright(tmp_path):
    shutil.copy(Path(__file__).with_name("typed_usage.py"), tmp_path)
    settings = {"typeCheckingMode": "standard", "reportUnnecessaryTypeIgnoreComment": "error"}
    (tmp_path / "pyrightconfig.json").write_text(json.dumps(settings))
    command = [sys.executable, "-m", "basedpyright", "--outputjson", "--pythonpath", sys.executable]
    report = json.loads(subprocess.run(command, cwd=tmp_path, stdout=subprocess.PIPE).stdout)

    problems = [
        f"line {each['range']['start']['line'] + 1}: {each['message']}"
        for each in report["generalDiagnostics"]
    ]
    assert (report["summary"]["filesAnalyzed"], problems) == (1, [])
