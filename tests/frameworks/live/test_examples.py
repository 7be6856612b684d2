import os
import sys

import anyio
import pytest

from agentkit_client.testing import call, say

pytestmark = pytest.mark.live_only


@pytest.mark.parametrize(
    ("script", "step", "printed"),
    [
        ("openai_refund.py", call("refund", order_id="42"), "{'order_id': '42'})]\nDone"),
        ("skill_folder.py", call("word_count__count", arguments=["to be"]), "gave 2\n\nDone"),
        ("langgraph_service.py", say("unused"), "ANY CLIENT CAN START THIS"),
    ],
)
async def test_an_example_runs(server, pytestconfig, script, step, printed):
    path = pytestconfig.rootpath / "examples" / "frameworks" / script
    command = [sys.executable, path, server.model.add([step, say("Done")])]
    done = await anyio.run_process(command, env=os.environ | {"CONDUCTOR_SERVER_URL": server.url})
    assert printed in done.stdout.decode()
