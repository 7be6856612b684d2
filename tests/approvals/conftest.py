import pytest

from agentkit_client import ToolContext, tool


class Payments:
    """Makes a tool named `pay`, and keeps each payment with the name of its approver."""

    def __init__(self):
        self.made = []

    def tool(self, **options):
        async def pay(amount: float, context: ToolContext, method: str = "card") -> str:
            self.made.append((amount, method, context.approved_by))
            return f"paid {amount:g}"

        return tool(pay, **{"approval_required": True} | options)


@pytest.fixture
def payments():
    return Payments()
