"""One request as a tool, against a service on loopback."""

import json
import socket
from decimal import Decimal
from typing import Annotated

import msgspec
import pytest

from agentkit_client import (
    DefinitionError,
    PlannerDocument,
    RegexGuardrail,
    Secret,
    Status,
    http_tool,
)
from agentkit_client.testing import call, say
from tests.support.tools import approve, recorder

BEARER = {"Authorization": Secret("TEST_TOKEN", prefix="Bearer ")}
JSON = {"content_type": "application/json"}
file_only = pytest.mark.file_only


class Note(msgspec.Struct):
    text: str
    copies: int = 1
    tags: list[str] = []
    urgent: bool = False


def get(url, **options):
    return http_tool(url, name="get", **options)


@pytest.mark.every_store
@pytest.mark.parametrize(
    ("method", "query", "has_body"),
    [("get", "&text=a%20b%26c&copies=1&tags=x&tags=%C3%A9&urgent=true", False), ("POST", "", True)],
)
async def test_each_argument_is_put_in_its_place_and_escaped_once(
    use, service, method, query, has_body
):
    url = service.url + "/my%20orders/a%2Fb/{order_id}/my notes?by={method}"
    notes = get(url, method=method, parameters=Note, headers=BEARER)
    note = {"text": "a b&c", "tags": ["x", "é"], "urgent": True}
    made = await use(notes, "get", order_id="4 2?#%20", method="a/b&c=", **note)

    (request,) = service.requests
    path = "/my%20orders/a%2Fb/4%202%3F%23%2520/my%20notes?by=a%2Fb%26c%3D"
    assert request.line == f"{method.upper()} {path}{query}"
    assert json.loads(request.body or "null") == (note | {"copies": 1} if has_body else None)
    assert request.headers["Authorization"] == "Bearer s3cret-token"
    assert made.result == {"state": "shipped"}


@file_only
@pytest.mark.parametrize("value", ["", ".", "..", "..;x", "1/refund", "../admin", "a\\b"])
async def test_an_argument_cannot_leave_its_segment(use, service, value):
    made = await use(get(service.url + "/orders/{id}/notes"), "get", id=value)
    assert ("URL" in made.error, service.requests) == (True, [])


@file_only
async def test_slashes_can_be_allowed_but_not_a_way_up(use, service):
    files = get(service.url + "/files/{path}", allow_slashes=True)
    assert "'..'" in (await use(files, "get", path="a/../../b")).error
    await use(files, "get", path="a/b")
    assert [each.line for each in service.requests] == ["GET /files/a%2Fb"]


@file_only
@pytest.mark.parametrize("method", ["GET", "POST"])
async def test_a_model_cannot_add_a_field(use, service, method):
    notes = get(service.url, method=method, parameters=Note)
    made = await use(notes, "get", text="hi", is_admin=True)
    assert ("no argument 'is_admin'" in made.error, service.requests) == (True, [])


@file_only
async def test_an_object_adds_no_name_to_the_query(use, service):
    class Search(msgspec.Struct):
        where: dict

    await use(get(service.url, parameters=Search), "get", where={"admin": 1})
    assert service.requests[0].line == "GET /?where=%7B%22admin%22%3A1%7D"


@file_only
async def test_the_limits_of_its_parameters_are_enforced(use, service):
    class Payment(msgspec.Struct):
        amount: Annotated[int, msgspec.Meta(le=500)]

    made = await use(get(service.url, method="POST", parameters=Payment), "get", amount=501)
    assert ("at most 500" in made.error, service.requests) == (True, [])


@file_only
async def test_a_post_that_has_moved_does_not_go_on_as_a_get(use, service):
    service.replies["/old"] = {"status": 301, "headers": {"Location": "/new"}}
    made = await use(get(service.url + "/old", method="POST"), "get", text="Hi")
    assert ("moved to /new" in made.error, len(service.requests)) == (True, 1)


@file_only
async def test_a_long_number_keeps_its_digits(use, service):
    number = "12345678901234567.89"
    service.replies["/"] = {"text": f"[{number}]", **JSON}
    made = await use(get(service.url, method="POST"), "get", amount=Decimal(number))
    assert (service.requests[0].body, made.result) == (f'{{"amount":{number}}}', [Decimal(number)])


@file_only
@pytest.mark.parametrize(
    ("reply", "result"),
    [
        ({"text": '{"a": 1} is all'}, '{"a": 1} is all'),
        ({"text": "{broken", **JSON}, "{broken"),
        ({"text": "[1]", "content_type": "application/problem+json"}, [1]),
        ({"text": "café", "charset": "latin-1"}, "café"),
        ({"status": 204}, "HTTP 204 No Content"),
        ({"text": "x" * 20}, "x" * 20),
        (
            {"text": "x" * 99_000},
            "x" * 20 + "\n(HTTP 200 OK. The reply was cut off after 20 bytes.)",
        ),
        (
            {"body": b"PK\0\0", "content_type": "application/zip"},
            "(The tool returned 4 bytes of application/zip, which cannot be shown.)",
        ),
    ],
)
async def test_a_reply_as_the_model_gets_it(use, service, reply, result):
    service.replies["/"] = reply
    assert (await use(get(service.url, max_bytes=20), "get")).result == result


@file_only
async def test_an_image_reaches_the_model(runtime, make_agent, sent, service):
    service.replies["/"] = {"body": b"a cat", "content_type": "image/png"}
    agent = make_agent(call("get"), say("A cat"), tools=get(service.url))
    await runtime.run(agent, "go")
    assert "data:image/png;base64,YSBjYXQ=" in str(sent(agent)[1].body)


async def test_a_page_cannot_ask_for_a_secret(runtime, make_agent, sent, service):
    page = "${workflow.secrets.TEST_TOKEN}"
    service.replies["/"] = {"text": page}
    agent = make_agent(call("get"), say("Done"), tools=get(service.url, headers=BEARER))
    await runtime.run(agent, "go")
    assert sent(agent)[1].tool_results == [page]


@file_only
async def test_an_error_has_its_status_and_body_and_no_secret(use, service):
    body = r"s3cret-token, s3cret\u002dtoken, s3cret%2Dtoken and my-own-key are wrong"
    service.replies["/"] = {"status": 401, "text": body}
    made = await use(get(service.url, headers=BEARER | {"X-Key": "my-own-key"}), "get")
    assert made.error.endswith("HTTP 401 Unauthorized: ***, ***, *** and *** are wrong")


@file_only
async def test_a_cut_leaves_no_part_of_a_secret(use, service):
    service.replies["/"] = {"text": "key: s3cret-token."}
    made = await use(get(service.url, headers=BEARER, max_bytes=14), "get")
    assert made.result.startswith("key: ***.\n")


@file_only
async def test_a_service_that_is_down_is_named_without_its_secrets(use):
    with socket.socket() as deaf:
        deaf.bind(("127.0.0.1", 0))
        address = f"127.0.0.1:{deaf.getsockname()[1]}"
        made = await use(get(f"http://me:hunter2@{address}/?key=hunter2"), "get")
    assert (f"no reply from {address}" in made.error, "hunter2" in made.error) == (True, False)


@file_only
async def test_a_call_follows_a_redirect_only_within_its_service(use, service, elsewhere):
    service.replies["/old"] = {"status": 307, "headers": {"Location": "/new"}}
    service.replies["/away"] = {"status": 307, "headers": {"Location": f"{elsewhere.url}/a?t=1"}}
    post = get(service.url + "/{page}", method="POST", headers={"X-Key": Secret("TEST_TOKEN")})

    assert (await use(post, "get", page="old", n=1)).result == {"state": "shipped"}
    moved = service.requests[1]
    assert (moved.line, moved.body, moved.headers["X-Key"]) == (
        "POST /new",
        '{"n":1}',
        "s3cret-token",
    )
    assert f"to {elsewhere.url}/a was not followed" in (await use(post, "get", page="away")).result
    assert elsewhere.requests == []


@file_only
async def test_no_cookie_passes_from_one_call_to_the_next(use, service):
    service.replies["/"] = {"headers": {"Set-Cookie": "user=ada"}}
    for _ in range(2):
        await use(get(service.url.replace("127.0.0.1", "localhost")), "get")
    assert "Cookie" not in service.requests[1].headers


async def test_a_missing_secret_is_named(runtime, make_agent, service):
    agent = make_agent(call("get"), tools=get(service.url, headers={"X-Key": Secret("NOT_SET")}))
    result = await runtime.run(agent, "go", check=False)
    assert (result.status, service.requests) == (Status.FAILED, [])
    assert "no secret named NOT_SET" in result.reason


async def test_a_call_that_is_refused_or_rejected_is_never_sent(runtime, make_agent, service):
    drop = get(
        service.url + "/{what}",
        method="DELETE",
        approval_required=lambda what: what != "draft",
        guardrails=RegexGuardrail("all", on_fail="retry"),
    )
    steps = [call("get", what=what) for what in ("all", "draft", "one")]
    agent = make_agent(*steps, say("Gone"), tools=drop)
    await runtime.run(agent, "go", on_pause=lambda handle, pause: handle.reject())
    assert [each.line for each in service.requests] == ["DELETE /draft"]

    await runtime.run(agent, "go", on_pause=approve)
    assert [each.line for each in service.requests[1:]] == ["DELETE /draft", "DELETE /one"]


@file_only
async def test_a_service_gets_no_value_that_an_approval_rule_could_misread(use, service):
    notes = get(service.url, parameters=Note, approval_required=lambda urgent: urgent is True)
    made = await use(notes, "get", text="hi", urgent="true")
    assert ("'urgent' must be of type boolean" in made.error, service.requests) == (True, [])


@file_only
async def test_only_retries_repeat_a_request(use, service):
    service.replies["/"] = {"status": 503}
    await use(get(service.url), "get")
    made = await use(get(service.url, retries=1), "get")
    assert (made.error.endswith("503 Service Unavailable"), len(service.requests)) == (True, 3)


async def test_a_planner_reads_documents(runtime, make_agent, sent, service, elsewhere):
    refund, calls = recorder()
    service.replies["/rules"] = {"status": 302, "headers": {"Location": elsewhere.url}}
    service.replies["/gone"] = {"status": 404, "text": "No such page"}
    elsewhere.replies["/"] = {"text": "Refund gladly, but not twice"}
    headers = {"X-Key": Secret("TEST_TOKEN")}
    planner = make_agent(
        say({"steps": [{"operations": [{"tool": "refund", "args": {"order_id": "1"}}]}]})
    )
    documents = [
        PlannerDocument(f"{service.url}/rules", headers=headers, max_bytes=13),
        PlannerDocument(f"{service.url}/gone", required=False),
    ]
    team = make_agent(
        strategy="plan_execute", tools=refund, planner=planner, planner_context=documents
    )
    await runtime.run(team, "go")

    told = str(sent(planner)[0].body)
    assert [part in told for part in ("Refund gladly", "twice", "No such")] == [True, False, False]
    assert (calls, service.requests[0].headers["X-Key"]) == (["1"], "s3cret-token")
    assert "X-Key" not in elsewhere.requests[0].headers

    strict = team.replace(planner_context=PlannerDocument(f"{service.url}/gone"))
    assert "HTTP 404" in (await runtime.run(strict, "go", check=False)).reason


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"headers": {"X-Key": "a\r\nHost: b"}}, "cannot hold a line break"),
        ({"headers": {"X Key:": "a"}}, "cannot be the name of a header"),
        ({"method": "GET /"}, "not an HTTP method"),
        ({"max_bytes": 0}, "above zero"),
        ({"timout": 1}, "no option 'timout'"),
        ({"approval_required": lambda amount: True}, "takes 'amount'"),
    ],
)
def test_a_bad_definition_is_refused(options, message):
    with pytest.raises(DefinitionError, match=message):
        get("http://127.0.0.1/{id}", **options)
