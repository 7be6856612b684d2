"""Documents as people write them by hand, and the exact requests that they give."""

import json
from pathlib import Path

import pytest

from agentkit_client import AgentRunError, Secret, openapi_tools

pytestmark = pytest.mark.file_only

LIBRARY = Path(__file__).with_name("library.yaml").read_text()
KEY = {"X-Key": Secret("TEST_TOKEN")}
LIST, OBJECT = ["a b", "c,d"], {"x": 1, "y": True}


@pytest.fixture
def api(service):
    """The tools of a document, which is given as text or as the `paths` of a 3.1 document."""

    def api(document, **options):
        if isinstance(document, dict):
            document = json.dumps({"openapi": "3.1.0", "paths": document})
        service.replies["/docs/api"] = {"text": document}
        return openapi_tools(f"{service.url}/docs/api", **options)

    return api


async def test_parameters_come_from_the_path_item_and_from_references(api, offered, use, service):
    tools = await offered(api(LIBRARY))
    assert list(tools) == ["get_books_id", "books_update", "lend", "cover"]
    assert tools["get_books_id"]["parameters"] == {
        "type": "object",
        "properties": {
            "id": {"type": "integer", "description": "Its number."},
            "Api-Version": {"enum": ["2022-06-28"]},
            "country": {"type": "string", "enum": ["NO", "SE"]},
            "id_query": {"type": "string"},
            "page_size": {"type": "integer"},
        },
        "required": ["id", "Api-Version"],
    }

    arguments = {"id": 7, "Api-Version": "2022-06-28", "id_query": "x", "page_size": 5}
    await use(api(LIBRARY), "get_books_id", **arguments)
    read, request = service.requests  # the document was read once for both runs
    assert (read.line, request.headers["Api-Version"]) == ("GET /docs/api", "2022-06-28")
    assert request.line == "GET /live/v1/books/7?id=x&page%5Bsize%5D=5"


async def test_a_body_behind_references_becomes_plain_json_schema(api, offered, use, service):
    tools = api(LIBRARY, headers={"api-version": "1"})
    shelf = {"$ref": "#/$defs/Shelf"}
    above = {"anyOf": [{"allOf": [shelf]}, {"type": "null"}]}
    assert (await offered(tools))["books_update"]["parameters"] == {
        "type": "object",
        "properties": {
            "id": {"type": "integer", "description": "Its number."},
            "country": {"type": "integer"},
            "title": {"type": "string", "examples": ["Emma"]},
            "price": {"type": ["number", "null"], "exclusiveMinimum": 0},
            "shelves": {"type": "array", "items": shelf},
        },
        "required": ["id", "title"],
        "$defs": {
            "Shelf": {"properties": {"nullable": {"type": "boolean"}, "above": above}},
        },
    }

    await use(tools, "books_update", id=7, title="Emma", price=None, shelves=None)
    request = service.requests[-1]
    assert (request.line, request.body) == (
        "PATCH /live/v1/books/7",
        '{"title":"Emma","price":null}',
    )
    assert request.headers["Content-Type"] == "application/merge-patch+json"


@pytest.mark.parametrize(
    ("name", "arguments", "line", "body"),
    [
        (
            "lend",
            {"reader": {"name": "A&B", "cards": [4]}, "books": [1, 2]},
            "POST /desk/loans",
            "reader%5Bname%5D=A%26B&reader%5Bcards%5D%5B0%5D=4&books=1,2",
        ),
        ("cover", {"body": 'A "cat"'}, "PUT /live/v1/covers", 'A "cat"'),
        ("cover", {}, "PUT /live/v1/covers", ""),
    ],
)
async def test_bodies_that_are_not_json(api, use, service, name, arguments, line, body):
    await use(api(LIBRARY), name, **arguments)
    assert (service.requests[-1].line, service.requests[-1].body) == (line, body)


@pytest.mark.parametrize(
    ("place", "style", "value", "sent"),
    [
        ("query", {}, LIST, "?v=a%20b&v=c%2Cd"),
        ("query", {}, OBJECT, "?x=1&y=true"),
        ("query", {}, [], ""),
        ("query", {"explode": False}, LIST, "?v=a%20b,c%2Cd"),
        ("query", {"explode": False}, OBJECT, "?v=x,1,y,true"),
        ("query", {"style": "spaceDelimited"}, [1, 2], "?v=1%202"),
        ("query", {"style": "pipeDelimited"}, [1, 2], "?v=1%7C2"),
        ("query", {"style": "deepObject"}, OBJECT, "?v%5Bx%5D=1&v%5By%5D=true"),
        ("query", {"content": {"application/json": {}}}, ["a"], "?v=%5B%22a%22%5D"),
        ("path", {}, LIST, "/a%20b,c%2Cd"),
        ("path", {"explode": True}, OBJECT, "/x=1,y=true"),
        ("path", {"style": "label"}, [1, 2], "/.1,2"),
        ("path", {"style": "label", "explode": True}, [1, 2], "/.1.2"),
        ("path", {"style": "matrix"}, [1, 2], "/;v=1,2"),
        ("path", {"style": "matrix", "explode": True}, OBJECT, "/;x=1;y=true"),
        ("header", {}, [1, 2], "1,2"),
        ("header", {"explode": True}, OBJECT, "x=1,y=true"),
        ("cookie", {}, "a; admin=1", "v=a%3B%20admin%3D1"),
    ],
)
async def test_each_style_of_parameter(api, use, service, place, style, value, sent):
    kind = {list: "array", dict: "object", str: "string"}[type(value)]
    parameter = {"name": "v", "in": place, "schema": {"type": [kind, "null"]}, **style}
    path = "/a/{v}" if place == "path" else "/a"
    await use(api({path: {"get": {"operationId": "go", "parameters": [parameter]}}}), "go", v=value)

    request = service.requests[-1]
    in_headers = request.headers.get("v", "") + request.headers.get("Cookie", "")
    expected = ("GET /a", sent) if place in ("header", "cookie") else (f"GET /a{sent}", "")
    assert (request.line, in_headers) == expected


async def test_a_header_that_the_model_leaves_out_gets_its_default(api, use, service):
    await use(api(LIBRARY), "cover")
    assert service.requests[-1].headers["Api-Version"] == "2025-09-03"


async def test_the_host_of_a_document_gets_no_key_that_is_meant_for_another(
    api, use, service, elsewhere
):
    await use(api(LIBRARY, base_url=f"{elsewhere.url}/v2?team=a", headers=KEY), "cover")
    (read,), (request,) = service.requests, elsewhere.requests
    assert (request.line, request.headers["X-Key"]) == ("PUT /v2/covers?team=a", "s3cret-token")
    assert "X-Key" not in read.headers


async def test_a_document_that_has_moved_takes_no_key_along(use, service, elsewhere):
    service.replies["/api"] = {"status": 302, "headers": {"Location": elsewhere.url}}
    elsewhere.replies["/"] = {"text": LIBRARY}
    await use(openapi_tools(f"{service.url}/api", headers=KEY), "cover")
    assert [each.headers.get("X-Key") for each in service.requests] == ["s3cret-token"] * 2
    assert [each.headers.get("X-Key") for each in elsewhere.requests] == [None]


def taking(parameter):
    return {"/a": {"get": {"parameters": [parameter]}}, "/b": {"get": {}}}


@pytest.mark.parametrize(
    ("document", "options", "cause"),
    [
        ("<html>Log in</html>", {}, "not an OpenAPI 3 document"),
        ("a: [", {}, "neither JSON nor YAML"),
        ('{"swagger": "2.0"}', {}, "Swagger 2"),
        (taking({"$ref": "common.yaml#/Id"}), {}, "GET /a: it refers to another file"),
        (taking({"$ref": "#/components/Id"}), {}, "'#/components/Id', which is not there"),
        (taking({"$ref": "#/paths/~1a/get/parameters/0"}), {}, "refers to itself"),
        (taking({"name": "id"}), {}, "GET /a: it is malformed"),
        ({"/a-b": {"get": {}}, "/a/b": {"get": {}}}, {}, "two tools that would be named 'get_a_b'"),
        (LIBRARY, {"per_tool": {"DELETE *": {}}}, r"no tool 'DELETE \*': get_books_id, books"),
        (LIBRARY, {"max_tools": 3}, "has 4 tools"),
    ],
    ids=lambda value: str(value)[:20],
)
async def test_a_document_that_cannot_be_used_says_why(api, offered, document, options, cause):
    with pytest.raises(AgentRunError, match=cause):
        await offered(api(document, **options))


async def test_a_broken_operation_can_be_left_out(api, offered):
    assert list(await offered(api(taking({"$ref": "other.yaml"}), only="GET /b"))) == ["get_b"]


@pytest.mark.parametrize(
    ("more", "key"), [({}, "tenant"), ({}, "force"), ({"additionalProperties": True}, "force")]
)
async def test_an_objects_keys_cannot_stand_for_other_parameters(api, use, service, more, key):
    where = {"type": "object", "properties": {"status": {"type": "string"}}, **more}
    schemas = {"where": where, "force": {"type": "boolean"}}
    parameters = [{"name": name, "in": "query", "schema": each} for name, each in schemas.items()]
    tools = api({"/orders": {"delete": {"operationId": "purge", "parameters": parameters}}})
    assert f"cannot have the key {key!r}" in (await use(tools, "purge", where={key: True})).error
    await use(tools, "purge", where={"status": "old"})
    assert [each.line for each in service.requests[1:]] == ["DELETE /orders?status=old"]
