"""OpenAPI tools against a real application, which says what it understood."""

from datetime import date
from typing import Annotated, Literal

import pytest
from fastapi import Cookie, FastAPI, Form, Header, HTTPException, Query, UploadFile
from pydantic import BaseModel

from agentkit_client import Secret, openapi_tools
from agentkit_client.testing import call, say
from tests.support.asgi import served

pytestmark = pytest.mark.file_only

app = FastAPI(generate_unique_id_function=lambda route: route.name)


class Part(BaseModel):
    name: str
    parts: list["Part"] = []
    due: date | None = None


@app.get("/shelves/{shelf}")
async def find(
    shelf: str,
    tags: Annotated[list[str] | None, Query()] = None,
    order: Literal["new", "old"] = "new",
    sold: bool = False,
    x_trace: Annotated[str | None, Header()] = None,
    x_key: Annotated[str | None, Header()] = None,
    theme: Annotated[str | None, Cookie()] = None,
):
    """Look on a shelf."""
    return [shelf, tags, order, sold, x_trace, x_key == "s3cret-token", theme]


@app.get("/shelves/{shelf}/keys")
async def keys(shelf: str):
    return "not for the model"


@app.post("/parts")
async def add(part: Part, copies: int = 1):
    return [part, copies]


@app.put("/parts/{name}")
async def rename(name: str, part: Part):
    return [name, part.name]


@app.delete("/parts/{name}")
async def remove(name: str):
    raise HTTPException(409, f"{name} is in use")


@app.post("/sums")
async def total(numbers: list[int]):
    return sum(numbers)


@app.post("/login")
async def login(user: Annotated[str, Form()], roles: Annotated[list[str], Form()]):
    return [user, roles]


@app.post("/files")
async def upload(file: UploadFile, label: Annotated[str, Form()]):
    return [(await file.read()).decode(), label]


@pytest.fixture
async def url():
    async with served(app, set()) as origin:
        yield f"{origin}/openapi.json"


WHEEL = {"name": "wheel", "parts": [], "due": "2027-03-01"}


@pytest.mark.parametrize(
    ("name", "arguments", "understood"),
    [
        ("find", {"shelf": "a b", "tags": None}, ["a b", None, "new", False, None, True, None]),
        (
            "find",
            {
                "shelf": "é?#%",
                "tags": ["a,b", "c+d &"],
                "sold": True,
                "x-trace": "t 1",
                "theme": "x",
            },
            ["é?#%", ["a,b", "c+d &"], "new", True, "t 1", True, "x"],
        ),
        (
            "add",
            {"name": "car", "parts": [WHEEL], "copies": 2},
            [{"name": "car", "parts": [WHEEL], "due": None}, 2],
        ),
        ("rename", {"name": "old", "body": {"name": "new"}}, ["old", "new"]),
        ("total", {"body": [1, 2]}, 3),
        ("login", {"user": "a&b=c", "roles": ["x", "y z"]}, ["a&b=c", ["x", "y z"]]),
        ("upload", {"file": "café\n", "label": "menu"}, ["café\n", "menu"]),
    ],
)
async def test_the_application_gets_what_the_model_meant(use, url, name, arguments, understood):
    api = openapi_tools(url, headers={"X-Key": Secret("TEST_TOKEN")})
    made = await use(api, name, **arguments)
    assert (made.error, made.result) == (None, understood)


@pytest.mark.parametrize(
    ("name", "arguments", "error"),
    [
        ("remove", {"name": "wheel"}, 'HTTP 409 Conflict: {"detail":"wheel is in use"}'),
        ("find", {"shelf": "a", "order": "any"}, "Input should be 'new' or 'old'"),
        ("find", {"shelf": "a/keys"}, "cannot hold a slash"),
        ("find", {"shelf": "a", "x-trace": "1\r\nX-Admin: 1"}, "control character"),
        ("find", {"shelf": "a", "x-key": "another"}, "no argument 'x-key'"),
    ],
)
async def test_the_model_is_told_what_went_wrong(use, url, name, arguments, error):
    assert error in (await use(openapi_tools(url, headers={"X-Key": "k"}), name, **arguments)).error


async def test_operations_are_chosen_by_name_or_by_route(offered, url):
    tools = await offered(openapi_tools(url, only=["find", "* /parts/*"], prefix="shop_"))
    assert list(tools) == ["shop_find", "shop_rename", "shop_remove"]
    assert tools["shop_find"]["description"] == "Find\n\nLook on a shelf."


async def test_only_some_operations_need_approval(runtime, make_agent, url):
    asked = []

    async def note(handle, pause):
        asked.extend((each.name, each.args) for each in pause.tool_calls)
        await handle.approve()

    per_tool = {
        "DELETE *": {"approval_required": True},
        "add": {"approval_required": lambda copies: copies > 5},
    }
    steps = call("add", name="a"), call("add", name="b", copies=9), call("remove", name="c")
    agent = make_agent(*steps, say("Done"), tools=openapi_tools(url, per_tool=per_tool))
    result = await runtime.run(agent, "go", on_pause=note)
    assert asked == [("add", {"name": "b", "copies": 9}), ("remove", {"name": "c"})]
    assert result.tool_calls[1].result[1] == 9
