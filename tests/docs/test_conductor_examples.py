"""The pages whose code needs Conductor."""

import re

import pytest

pytestmark = pytest.mark.stub_only


async def test_connecting(play):
    answer, listed, *_ = (await play("connecting.md")).printed
    assert answer == "Hello"
    assert re.fullmatch(r"[\w-]{36} COMPLETED", listed)


async def test_on_server(play):
    assert (await play("on-server.md")).printed == ["[]", "Hello"]
