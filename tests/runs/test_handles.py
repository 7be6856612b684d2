import gc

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


async def test_attaching_again_keeps_nothing_more(runtime, make_agent):
    agent = make_agent(call("refund", order_id="1"), tools=recorder(approval_required=True)[0])
    handle = await runtime.start(agent, "go")
    await handle.wait_until_waiting()
    before = len(live_claims())
    for _ in range(5):
        await runtime.attach(handle.execution_id, agent=agent)
    assert 0 < len(live_claims()) <= before
    await handle.cancel()


def live_claims():
    gc.collect()
    return [each for each in gc.get_objects() if type(each).__name__ == "Claim"]
