"""What other clients see of a run, and do to it, through the server's agent routes."""

import json

import aiohttp
import pytest
from msgspec.structs import replace

from agentkit_client import AgentAPIError, AgentClient, AgentNotFoundError, Status, ToolCall
from agentkit_client._engine.start import Start
from agentkit_client._engine.store import Rest
from agentkit_client.wire import AgentRequest
from tests.stores.support import DONE, FAILED, answer, definition, eventually, letter, pause

pytestmark = pytest.mark.conductor_only

SECRET = "${workflow.secrets.TEST_TOKEN}"


@pytest.fixture
async def client(server):
    async with AgentClient(server.url) as client:
        yield client


async def test_a_deployed_agent_is_started_by_name_and_gives_its_result(here, client):
    await here.store.deploy(definition(here.agent, description="Helps"))
    given = {
        "prompt": SECRET,
        "context": {"a": [1]},
        "session_id": "s",
        "media": ["https://a.test"],
    }

    started = await client.start_agent(AgentRequest(name=here.agent, **given))
    lease = await here.take()
    await lease.end([], replace(DONE, text=f"{SECRET} \0"))

    assert (lease.run.id, lease.run.version) == (started.execution_id, 1)
    assert (lease.run.start, lease.run.definition.description) == (Start(**given), "Helps")
    status = await client.get_agent_status(lease.run.id)
    assert status.output == {"result": f"{SECRET} \ufffd", "finishReason": "STOP"}


async def test_an_agent_that_was_only_started_has_no_name_and_records_are_no_agents(here, client):
    await (await here.hold()).end([b"1"], DONE)

    with pytest.raises(AgentNotFoundError):
        await client.start_agent(AgentRequest(name=here.agent, prompt="go"))
    assert not {here.agent, "agentkit_record"} & {each.name for each in await client.list_agents()}


async def test_a_key_is_shared_with_a_start_by_name(here, client):
    await here.store.deploy(definition(here.agent))
    request = AgentRequest(name=here.agent, prompt="go", idempotency_key="order 7")
    started = await client.start_agent(request)

    run_id = await here.start(key="order 7", defined=definition(here.agent, 2))

    assert (run_id, here.joined) == (started.execution_id, True)


@pytest.mark.live_only
async def test_no_start_runs_a_deployed_agent_in_the_servers_loop(here, client):
    await here.store.deploy(definition(here.agent))
    with pytest.raises(AgentAPIError, match="external"):
        await client.start_agent(AgentRequest(name=here.agent, prompt="go", model="openai/other"))


@pytest.mark.live_only
async def test_a_start_is_refused_if_another_client_has_replaced_its_version(here, client):
    await here.store.deploy(definition(here.agent))
    config = {"name": here.agent, "model": "openai/none"}
    await client.deploy_agent(AgentRequest(agent_config=config))

    with pytest.raises(Exception, match="another client has replaced version 1"):
        await here.start(version=1)
    assert (await here.store.deployed(here.agent)).definition is None
    assert (await here.store.deploy(definition(here.agent))).version == 2


async def test_a_response_answers_the_first_pause_before_any_later_answer(here, there, client):
    lease = await here.hold()
    call = ToolCall("pay", {"to": SECRET, "amount": 7})
    first = replace(pause(lease.run.id, here.agent, None), kind="approval", tool_calls=[call])
    await lease.rest([], Rest(mail_seen=0, pauses=[first, pause(lease.run.id, here.agent)]))

    (shown,) = (await client.get_agent_status(lease.run.id)).pending_tool.tool_calls
    await client.respond(lease.run.id, {"approved": False})
    kept = await there.store.post(lease.run.id, answer(first))

    assert (shown.name, shown.args["amount"]) == ("pay", 7)
    assert shown.args["to"].replace("$ {", "${") == SECRET
    assert (kept.kind, kept.key, kept.body) == ("answer", first.id, b'{"approved":false}')
    assert list((await (await here.take()).look())[1]) == [kept]


async def test_signals_and_a_stop_become_letters_once(here, there, client):
    lease = await here.hold()
    await there.store.post(lease.run.id, letter(body=b'"ours"'))
    for text in ("one", "two"):
        await client.signal_agent(lease.run.id, text)
        await lease.look()
    await client.stop_agent(lease.run.id)

    await there.store.read(lease.run.id)
    _, mail = await lease.look()

    assert [json.loads(each.body) for each in mail] == ["ours", "one", "two", None]
    assert mail[-1].kind == "stop"


async def test_a_message_wakes_a_run_that_wants_one(here, client):
    lease = await here.hold()
    await lease.rest([], Rest(mail_seen=0, wants_messages=True))

    await client.send_message(lease.run.id, {"text": "hi"})

    (message,) = (await (await here.take()).look())[1]
    assert json.loads(message.body) == {"name": None, "data": {"text": "hi"}}


async def test_a_run_is_suspended_resumed_and_cancelled(here, client):
    lease = await here.hold()
    await client.pause_agent(lease.run.id)
    assert (await lease.look())[0] is Status.PAUSED
    await lease.release()
    await client.resume_agent(lease.run.id)
    lease = await here.take()

    await client.cancel_agent(lease.run.id, "enough")

    await lease.lost.wait()
    assert (await here.store.read(lease.run.id)).reason == "enough"


async def test_a_run_that_failed_is_retried_with_its_journal(server, here, client):
    lease = await here.hold()
    await lease.end([b"1"], FAILED)
    assert "it broke" in (await client.get_agent_status(lease.run.id)).reason_for_incompletion

    while (await client.get_agent_status(lease.run.id)).status.ended:  # its sweeper may undo one
        await client.retry_execution(lease.run.id)
        async with aiohttp.request("PUT", f"{server.url}/workflow/decide/{lease.run.id}"):
            pass

    assert list((await here.take()).entries) == [b"1"]


async def test_a_run_rests_more_often_than_the_server_keeps_laps(here, there):
    lease = await here.hold()
    for number in range(13):
        asked = pause(lease.run.id, here.agent, expires_in=600)
        rest = Rest(mail_seen=number, pauses=[asked], until=here.store.now() + 600)
        await lease.rest([b"%d" % number], rest)
        await eventually(here.inbox, [asked])
        await here.store.post(lease.run.id, answer(asked))
        lease = await here.take()
    await lease.end([], DONE)

    progress = await there.store.read(lease.run.id)

    assert progress.status is Status.COMPLETED
    assert (list(progress.entries), len(progress.mail)) == ([b"%d" % n for n in range(13)], 13)


async def test_a_suspended_run_can_rest_and_end(here):
    lease = await here.hold()
    asked = pause(lease.run.id, here.agent)
    await here.store.suspend(lease.run.id)
    await lease.rest([], Rest(mail_seen=0, pauses=[asked]))
    await here.store.post(lease.run.id, answer(asked))
    await here.store.resume(lease.run.id)
    lease = await here.take()
    await here.store.suspend(lease.run.id)

    await lease.end([], DONE)

    assert (await here.store.read(lease.run.id)).status is Status.COMPLETED


@pytest.mark.live_only
async def test_the_server_carries_out_a_tool_once_for_each_call(here):
    first = await here.store.run_task(here.agent, "generate_pdf", {"markdown": f"# {SECRET}"})
    again = await here.store.run_task(here.agent, "generate_pdf", {"markdown": f"# {SECRET}"})

    assert first == again
    assert "pdf" in json.dumps(first)


async def test_a_retry_that_comes_at_once_is_not_undone(here):
    lease = await here.hold()
    for _ in range(10):
        await lease.end([b"1"], FAILED)
        await here.store.retry(lease.run.id)
        lease = await here.take()

    assert len(lease.entries) == 10
