"""What release 0.1.0 itself, taken from this repository's history, leaves on a server."""

import io
import os
import sys
import tarfile
import uuid

import anyio
import msgspec
import pytest

from agentkit_client import AgentRuntime, Pause
from agentkit_client.testing import call, say
from tests.releases.live import first_release

pytestmark = pytest.mark.live_only

RELEASE = "0be90a3"


async def test_its_paused_run_is_approved_and_finished(server, pytestconfig, tmp_path):
    command = ["git", "archive", RELEASE, "agentkit_client"]
    archive = await anyio.run_process(command, cwd=pytestconfig.rootpath)
    with tarfile.open(fileobj=io.BytesIO(archive.stdout)) as files:
        files.extractall(tmp_path, filter="data")
    name = f"team_{uuid.uuid4().hex[:8]}"
    payer = server.model.add([call(f"{name}_pay", order_id="1"), say("Paid 42")])
    definition = name, payer, server.model.add([say("Closed")])
    done = await anyio.run_process(
        [sys.executable, first_release.__file__, server.url, *definition],
        env=os.environ | {"PYTHONPATH": str(tmp_path)},
        stderr=None,
    )
    is_todays_code, pause = msgspec.json.decode(done.stdout, type=tuple[bool, Pause])
    assert not is_todays_code

    team = first_release.define(*definition)
    async with AgentRuntime(server.url, agents=[team]) as runtime:
        handle = await runtime.start(team, "go", idempotency_key="first")
        assert (handle.joined, handle.execution_id) == (True, pause.root_id)
        await handle.approve(pause=pause)
        result = await handle.wait_for_result(timeout=120)
        versions = await runtime.versions(team)
    assert (result.ok, first_release.PAID) == (True, ["1"])
    assert result.sub_results[f"{name}_payer"] == "Paid [removed]"
    assert [each.content for each in result.history] == ["Hello", "Hi", "go", "Closed"]
    assert [(each.version, each.missing_workers) for each in versions] == [(2, []), (1, [])]
