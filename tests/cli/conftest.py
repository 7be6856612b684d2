import uuid
from dataclasses import dataclass
from pathlib import Path

import pytest

from agentkit_client.testing import call, say
from tests.cli.program import Program

SHOP = """
from agentkit_client import Agent, tool

print("loading the shop")

@tool(name={tool!r}, approval_required={approval})
def refund(order_id: str) -> str:
    print("refunding")
    with open("refunds.txt", "a") as ledger:
        print(order_id, file=ledger)
    return f"refunded {{order_id}}"

support = Agent(name={name!r}, model={model!r}, tools=[refund])
"""


@dataclass
class Shop:
    folder: Path
    name: str
    tool: str

    @property
    def refunds(self):
        ledger = self.folder / "refunds.txt"
        return ledger.read_text().split() if ledger.exists() else []


@pytest.fixture
def cli(server, tmp_path):
    return Program(tmp_path, CONDUCTOR_SERVER_URL=server.url)


@pytest.fixture
def offline(tmp_path, free_tcp_port):
    """The program, pointed at a port where nothing listens."""
    return Program(tmp_path, CONDUCTOR_SERVER_URL=f"127.0.0.1:{free_tcp_port}")


@pytest.fixture
def make_shop(server, tmp_path):
    """Writes `shop:support`, which refunds each of `orders` and then says "All done"."""

    def make(*orders, approval=True, file="shop.py", then=None):
        unique = uuid.uuid4().hex[:8]
        shop = Shop(tmp_path, f"support_{unique}", f"refund_{unique}")
        calls = [call(shop.tool, order_id=order) for order in orders]
        model = server.model.add([*calls, then or say("All done")])
        source = SHOP.format(name=shop.name, tool=shop.tool, model=model, approval=approval)
        (tmp_path / file).parent.mkdir(exist_ok=True)
        (tmp_path / file).write_text(source)
        return shop

    return make
