"""The runtime contract: `/invoke`, its input and its sessions."""

import io

import pytest
from aiohttp import web

from agentkit_client import DefinitionError, Message
from agentkit_client.agentkit import HostLimits, create_app
from tests.agentkit.support import Held, echo, events_of, invoke, parts_of, refusal

every_mode = pytest.mark.parametrize("mode", ["basic", "stream", "server"])
MIB = 1024 * 1024


@every_mode
async def test_health(host, connect, http, mode):
    url = await host(echo, mode)
    assert await (await http.get(f"{url}/ping")).json() == {"status": "pong!"}
    client = await connect(url)
    probes = (client.ping, client.health, client.readiness, client.liveness)
    assert [await probe() for probe in probes] == ["pong!", "healthy", "ready", "alive"]


@pytest.mark.parametrize(("agent", "answer"), [(echo, "hi"), (Held(), "first second")])
async def test_basic_mode_replies_with_a_json_string(host, http, agent, answer):
    assert await (await invoke(http, await host(agent))).json() == answer


async def test_a_stream_has_the_pieces_and_then_the_whole(host, http):
    async def lines(invocation):
        yield "a\n\n"
        yield "data: é"

    events = await events_of(await invoke(http, await host(lines, "stream")))
    assert parts_of(events, "text") == ["a\n\n", "data: é", "a\n\ndata: é"]
    assert [event.get("partial") for event in events] == [True, True, None]
    assert {event["author"] for event in events} == {"lines"}


async def test_sessions_are_reused_by_name_and_scoped_by_user(host, http):
    seen = []

    async def remember(invocation):
        seen.append(invocation)
        return "ok"

    url = await host(remember)
    await invoke(http, url, "one", user_id="alice", session_id="demo")
    await invoke(http, url, "two", user_id="alice", session_id="demo")
    await invoke(http, url, user_id="bob", session_id="demo")
    await invoke(http, url)
    await invoke(http, url)

    assert seen[1].history == [Message("user", "one"), Message("assistant", "ok")]
    assert [each.history for each in seen[2:]] == [[], [], []]
    assert [each.user_id for each in seen[2:]] == ["bob", "agentkit_user", "agentkit_user"]
    assert seen[3].session_id != seen[4].session_id
    assert "two" not in repr(seen[1])


@every_mode
@pytest.mark.parametrize("name", ["user_id", "session_id"])
async def test_ids_must_fit_the_pattern_and_come_once(host, http, mode, name):
    url = await host(echo, mode)
    for values in ([""], ["_a"], ["a b"], ["a/b"], ["a,b"], ["é"], ["a" * 129], ["a", "a"]):
        headers = [(name, value) for value in values]
        reply = await http.post(f"{url}/invoke", json={"prompt": "hi"}, headers=headers)
        assert await refusal(reply) == (400, "BadRequest")
        assert name in await reply.text()
    for good in ("a" * 128, "0._:-Z"):
        assert (await invoke(http, url, **{name: good})).status == 200


@every_mode
async def test_a_bad_body_is_400(host, http, mode):
    url = await host(echo, mode)
    prompts = [b'{"prompt":%s}' % each for each in (b"1", b'" "', b"null", b'"\xff"', b'"\\ud800"')]
    for body in (b"", b"{", b"[]", b"{}", b"null", b'{"a":' + b"[" * 100_000, *prompts):
        assert await refusal(await http.post(f"{url}/invoke", data=body)) == (400, "BadRequest")


async def test_a_body_saved_with_a_bom_is_read(host, http):
    body = '{"prompt": "hé"}\r\n'.encode("utf-8-sig")
    assert await (await http.post(f"{await host(echo)}/invoke", data=body)).json() == "hé"


@pytest.mark.parametrize("chunked", [None, True])
async def test_a_body_may_be_one_mib_and_no_more(host, http, chunked):
    url = await host(echo)

    def post(size):
        body = io.BytesIO(b'{"prompt":"hi"}'.ljust(size))
        return http.post(f"{url}/invoke", data=body, chunked=chunked)

    assert await (await post(MIB)).json() == "hi"
    assert await refusal(await post(MIB + 1)) == (413, "PayloadTooLarge")


@pytest.mark.parametrize(
    "error",
    [ValueError("s3cret"), TimeoutError("s3cret"), web.HTTPForbidden(text="s3cret")],
    ids=type,
)
async def test_a_failure_is_redacted_and_left_out_of_the_history(host, http, caplog, error):
    async def broken(invocation):
        yield f"{len(invocation.history)} earlier"
        if invocation.prompt == "break":
            raise error

    url = await host(broken)
    basic = await invoke(http, url, "break", session_id="s")
    assert await refusal(basic) == (500, "InvocationError")
    assert await (await invoke(http, url, session_id="s")).json() == "0 earlier"

    stream = await invoke(http, await host(broken, "stream"), "break")
    first, last = await events_of(stream)
    assert (first["partial"], last["error"]["type"]) == (True, "InvocationError")
    assert "\n\nevent: error\ndata: " in await stream.text()
    assert "s3cret" not in await basic.text() + await stream.text()
    assert type(error).__name__ in caplog.text


async def test_only_server_mode_has_adks_routes(host, http):
    url = await host(echo, "stream")
    assert (await http.get(f"{url}/list-apps")).status == 404
    assert (await http.get(f"{url}/invoke")).status == 405


async def test_it_can_be_mounted_under_a_prefix(listen, connect):
    app = web.Application()
    app.add_subapp("/agents/echo", create_app(echo, "server"))
    client = await connect(f"{await listen(app)}/agents/echo", app="echo")
    assert (await client.run("hi")).text == "hi"


async def two_arguments(invocation, other): ...


@pytest.mark.parametrize(
    ("build", "cause"),
    [
        (lambda: create_app(lambda invocation: "hi"), "async def"),
        (lambda: create_app("name"), "a str cannot be hosted"),
        (lambda: create_app(two_arguments), "one Invocation"),
        (lambda: create_app(echo, "sse"), "mode must be"),
        (lambda: create_app(echo, runtime=object()), "runtime="),
        (lambda: create_app(echo, cors_origins=["example.com"]), "CORS origin"),
        (lambda: HostLimits(max_invocations=0), "max_invocations"),
    ],
)
def test_bad_definitions(build, cause):
    with pytest.raises(DefinitionError, match=cause):
        build()
