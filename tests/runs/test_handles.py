from agentkit_client.testing import call, say
from tests.support.tools import recorder


async def test_a_pause_that_status_showed_is_the_one_that_is_answered(runtime, make_agent):
    refund, calls = recorder(approval_required=True)
    steps = call("refund", order_id="1"), call("refund", order_id="2"), say("Done")
    handle = await runtime.start(make_agent(*steps, tools=refund), "go")
    other = await runtime.attach(handle.execution_id)
    for _ in range(2):
        await other.wait_until_waiting()
        assert (await handle.status()).is_waiting
        await handle.approve()
    assert ((await handle.wait_for_result()).text, calls) == ("Done", ["1", "2"])
