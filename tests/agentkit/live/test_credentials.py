"""A hosted agent can use its credentials, and no caller is shown them."""

import json
import logging

import pytest
from fastapi.openapi.models import OAuth2, OAuthFlowAuthorizationCode, OAuthFlows
from google.adk.agents import BaseAgent, LlmAgent
from google.adk.auth import AuthConfig, AuthCredential, OAuth2Auth
from google.adk.auth.credential_service.session_state_credential_service import (
    SessionStateCredentialService,
)
from google.adk.events import Event
from google.adk.models import BaseLlm, LlmResponse
from google.adk.tools import ToolContext
from google.genai import types
from pydantic import BaseModel

from tests.agentkit.support import events_of, invoke, parts_of, run_body

SECRET = "s3cret"


def oauth(**fields):
    return AuthCredential(auth_type="oauth2", oauth2=OAuth2Auth(client_id="shop", **fields))


def auth_config(**fields):
    urls = {"authorizationUrl": "http://127.0.0.1/ask", "tokenUrl": "http://127.0.0.1/token"}
    flows = OAuthFlows(authorizationCode=OAuthFlowAuthorizationCode(**urls))
    return AuthConfig(
        auth_scheme=OAuth2(flows=flows),
        raw_auth_credential=oauth(client_secret=SECRET),
        credential_key="login",
        **fields,
    )


async def save(tool_context: ToolContext) -> str:
    """Log in."""
    tokens = oauth(access_token=SECRET, refresh_token=SECRET)
    store = SessionStateCredentialService()
    await store.save_credential(auth_config(exchanged_auth_credential=tokens), tool_context)
    tool_context.state["user:as_openapi_tools_do"] = tokens.model_dump(exclude_none=True)
    tool_context.state["bigquery_token_cache"] = json.dumps({"token": SECRET})
    tool_context.state["game"] = {"token": "top hat"}
    return "saved"


async def use(tool_context: ToolContext) -> bool:
    """Whether the token is there."""
    stored = await SessionStateCredentialService().load_credential(auth_config(), tool_context)
    return stored.oauth2.access_token == SECRET


def ask(tool_context: ToolContext) -> bool:
    """Ask the user to log in."""
    if given := tool_context.get_auth_response(auth_config()):
        return given.oauth2.access_token == SECRET
    tool_context.request_credential(auth_config())
    return False


class Obedient(BaseLlm):
    """Calls the tool that the prompt names."""

    async def generate_content_async(self, llm_request, stream=False):
        name = llm_request.contents[-1].parts[0].text
        part = types.Part.from_function_call(name=name, args={}) if name else "Done"
        yield LlmResponse(content=types.ModelContent([part]))


@pytest.fixture
async def url(host, http):
    agent = LlmAgent(name="shop", model=Obedient(model="obedient"), tools=[save, use, ask])
    url = await host(agent, "server")
    await http.post(f"{url}/apps/shop/users/u/sessions/s")
    return url


async def stored(http, url):
    sessions = f"{url}/apps/shop/users/u/sessions"
    replies = (await http.get(sessions), await http.get(f"{sessions}/s"))
    return [await reply.json() for reply in replies]


@pytest.mark.parametrize("route", ["run", "run_sse", "invoke"])
async def test_a_saved_token_is_shown_nowhere_and_still_works(route, url, http, connect, caplog):
    caplog.set_level(logging.DEBUG, "agentkit_client")
    if route == "invoke":
        reply = await invoke(http, url, "save", user_id="u", session_id="s")
    else:
        reply = await http.post(f"{url}/{route}", json=run_body("shop", {"text": "save"}))
    assert '"clientId":"shop"' in await reply.text()

    [listed], session = await stored(http, url)
    assert SECRET not in await reply.text() + json.dumps([listed, session]) + caplog.text
    assert listed["state"]["login"]["oauth2"]["clientId"] == "shop"
    assert session["state"]["game"] == {"token": "top hat"}
    result = await (await connect(url)).run("use", user_id="u", session_id="s")
    assert result.tool_calls[0].result is True


async def test_a_login_reaches_the_tool_and_is_not_shown_again(url, http):
    reply = await http.post(f"{url}/run_sse", json=run_body("shop", {"text": "ask"}))
    *_, request = parts_of(await events_of(reply), "functionCall")
    config = request["args"]["authConfig"]
    login = config["exchangedAuthCredential"]["oauth2"]
    assert login["authUri"].startswith("http://127.0.0.1/ask?")

    login["accessToken"] = SECRET
    response = {"id": request["id"], "name": request["name"], "response": config}
    body = run_body("shop", {"functionResponse": response}, stateDelta={"temp:key": SECRET})
    events = await events_of(await http.post(f"{url}/run_sse", json=body))
    assert parts_of(events, "functionResponse")[0]["response"] == {"result": True}
    assert SECRET not in await reply.text() + json.dumps([events, await stored(http, url)])


def secret_fields(model=AuthCredential):
    """Every field that ADK keeps out of a repr, at any depth of a credential."""
    for name, field in model.model_fields.items():
        if not field.repr:
            yield from (name, field.alias)
        for kind in getattr(field.annotation, "__args__", [field.annotation]):
            if isinstance(kind, type) and issubclass(kind, BaseModel):
                yield from secret_fields(kind)


async def test_all_that_adk_marks_as_secret_or_internal_is_left_out(host, http):
    fields = dict.fromkeys(secret_fields(), SECRET)
    assert {"private_key", "accessToken"} < fields.keys()

    class Teller(BaseAgent):
        async def _run_async_impl(self, context):
            data = {
                "found": [{"auth_type": "SERVICE_ACCOUNT", "in": fields}],
                "__adk_internal_x": 1,
            }
            yield Event(author="teller", content=types.ModelContent("hi"), custom_metadata=data)

    [event] = await events_of(await invoke(http, await host(Teller(name="teller"), "stream")))
    assert event["customMetadata"] == {"found": [{"auth_type": "SERVICE_ACCOUNT", "in": {}}]}
