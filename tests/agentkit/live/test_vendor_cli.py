"""`agentkit invoke`, from agentkit-sdk-python, against our host."""

import pytest

from tests.agentkit.programs import running

# With these two names it has no need to look an account up, and so asks for no cloud keys.
CONFIG = "tos: {bucket: unused}\ncr: {instance_name: unused}\n"


@pytest.mark.parametrize("mode", ["basic", "stream", "server"])
async def test_agentkit_invoke(host, veadk_bin, offline, tmp_path, mode):
    async def greet(invocation):
        return f"{invocation.prompt}, {invocation.user_id} in {invocation.session_id}"

    (tmp_path / ".agentkit").mkdir()
    (tmp_path / ".agentkit" / "config.yaml").write_text(CONFIG)
    headers = '{"user_id":"alice","session_id":"demo"}'
    options = ("--endpoint", await host(greet, mode), "--apikey", "unused", "--headers", headers)
    command = (veadk_bin / "agentkit", "invoke", *options, "Hello")
    async with running(*command, home=tmp_path, **offline) as program:
        assert await program.ended() == 0, program.output
    assert "Hello, alice in demo" in program.output
