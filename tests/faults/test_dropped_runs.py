"""A busy Conductor on SQLite can fail a run because it could not store its next task."""

import pytest

from agentkit_client import AgentRuntime
from agentkit_client.testing import call, say
from tests.support.database import execute
from tests.support.tools import recorder

DROP = """
    UPDATE workflow SET json_data = json_set(
        json_data, '$.status', 'FAILED', '$.reasonForIncompletion', 'Error scheduling tasks: [1]'
    )
    WHERE workflow_id = :id
"""


@pytest.mark.live_only
async def test_it_goes_on_from_its_journal(server, make_agent, sent):
    look_up, looked_up = recorder("look_up")
    refund, paid = recorder(approval_required=True)
    steps = call("look_up", order_id="1"), call("refund", order_id="1"), say("Done")
    agent = make_agent(*steps, tools=[look_up, refund])
    async with AgentRuntime(server.url) as runtime:
        pause = await (await runtime.start(agent, "go")).wait_until_waiting()
    await execute(server, DROP, id=pause.root_id)

    async with AgentRuntime(server.url) as runtime:
        handle = await runtime.attach(pause.root_id, agent=agent)
        assert await handle.wait_until_waiting() == pause
        await handle.approve()
        result = await handle.wait_for_result()

    assert (result.text, looked_up, paid, len(sent(agent))) == ("Done", ["1"], ["1"], 3)
