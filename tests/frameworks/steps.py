"""What the scripted models of these tests do and say."""

from pydantic import BaseModel

from agentkit_client import ToolContext
from agentkit_client.testing import call, say

REFUND = (call("refund", order_id="42"), say("Refunded"))


class Verdict(BaseModel):
    score: int


def asks(tool, **arguments):
    return tool.prepare_approval_check(arguments, ToolContext(execution_id="run"))()


def transfer(role):
    """A step that hands the conversation to the agent whose name ends in `role`."""

    def step(request):
        [name] = [each for each in request.tools if "_transfer_to_" in each and each.endswith(role)]
        return call(name, message="Yours")

    return step
