"""Any pydantic-ai model as one of ours, which is how Bedrock and Vertex are reached."""

import base64
import os
from collections.abc import Iterator, Sequence
from typing import Any

from pydantic_ai import exceptions
from pydantic_ai import messages as theirs
from pydantic_ai.direct import model_request_stream
from pydantic_ai.models import ModelRequestParameters
from pydantic_ai.output import OutputObjectDefinition
from pydantic_ai.tools import ToolDefinition

from agentkit_client._codec.writing import well_formed
from agentkit_client._transport.headers import redact
from agentkit_client.errors import ModelError
from agentkit_client.models import _failures, _providers, _schemas
from agentkit_client.models._media import parts_of
from agentkit_client.models._messages import (
    Call,
    File,
    Json,
    Reply,
    Request,
    SystemMessage,
    ToolResult,
    UserMessage,
)
from agentkit_client.models._model import Listener, ModelContext
from agentkit_client.models._transcript import Parts, as_sent_to, native_of, object_text
from agentkit_client.results import TokenUsage

_FORMAT = "pydantic_ai"
_REASONS = {None: "stop", "tool_call": "tool_calls", "length": "max_tokens"}
_ORIGIN = ("kind", "model_name", "provider_name", "provider_url", "canonical_system")


class PydanticAIModel:
    def __init__(self, model: Any) -> None:
        self._model = model
        self.name = f"{model.system}/{model.model_name}"

    async def reply(self, request: Request, context: ModelContext) -> Reply:
        try:
            async with model_request_stream(
                self._model,
                messages_of(request, self._model.system),
                model_settings=_settings(request),
                model_request_parameters=self._parameters(request),
            ) as stream:
                async for event in stream:
                    show_piece(event, context)
            return reply_of(stream.get(), self._model)
        except exceptions.ModelHTTPError as error:
            failure = _failures.refusal(str(error), error.status_code, error.retry_after)
        except exceptions.ModelAPIError as error:
            failure = _failures.refusal(str(error), None)
        failure.args = (without_keys(self._model, str(failure)),)
        raise failure

    def _parameters(self, request: Request) -> Any:
        tools = [
            ToolDefinition(**_schemas.declared(tool, "parameters_json_schema"), strict=False)
            for tool in request.tools
        ]
        can_enforce = not tools and self._model.profile.get("supports_json_schema_output")
        if can_enforce and (schema := _schemas.for_answer(request.output_schema or {})):
            answer = OutputObjectDefinition(schema, name="answer")
            return ModelRequestParameters(output_mode="native", output_object=answer)
        return ModelRequestParameters(function_tools=tools)


def messages_of(request: Request, provider: str) -> list[Any]:
    messages: list[Any] = []
    for message in as_sent_to(f"{provider}/", _providers.COMPATIBLE.call_id, request.messages):
        if isinstance(message, Reply):
            messages.append(_response(message))
            continue
        if not messages or messages[-1].kind != "request":
            instructions = well_formed(request.instructions) or None
            messages.append(theirs.ModelRequest([], instructions=instructions))
        messages[-1].parts.append(_request_part(message))
    return messages


def _settings(request: Request) -> Any:
    given = request.settings
    settings = {
        "max_tokens": given.max_tokens,
        "temperature": given.temperature,
        "thinking": _providers.effort_of(given),
        "max_retries": 0,  # so that our policy is the only one, and its count is true
    }
    if settings["thinking"] == "none":
        settings["thinking"] = False
    return {key: value for key, value in settings.items() if value is not None}


def _request_part(message: UserMessage | SystemMessage | ToolResult) -> Any:
    text = well_formed(message.text)
    if isinstance(message, SystemMessage):
        return theirs.SystemPromptPart(text)
    if isinstance(message, UserMessage):
        return theirs.UserPromptPart(list(_content(text, message.media)) if message.media else text)
    content = list(_content(text, message.files)) if message.files else text
    call = message.call
    if message.is_error:
        return theirs.ToolReturnPart(call.name, content, call.id, outcome="failed")
    return theirs.ToolReturnPart(call.name, content, call.id)


def _content(text: str, media: Sequence[File | str]) -> Iterator[Any]:
    for part in parts_of(text, media, (*_providers.IMAGES, _providers.PDF)):
        if isinstance(part, str):
            yield part
        elif part.link:
            link = theirs.ImageUrl if part.is_image else theirs.DocumentUrl
            yield link(part.link, media_type=part.media_type)
        else:
            yield theirs.BinaryContent(base64.b64decode(part.base64), media_type=part.media_type)


def _response(reply: Reply) -> Any:
    native = native_of(reply, _FORMAT) or {"kind": "response", "parts": []}
    texts, calls = {"text": Parts(reply.text), "thinking": Parts(reply.thinking)}, iter(reply.calls)
    parts = []
    for part in native["parts"]:
        if (kind := part["part_kind"]) in texts:
            parts.append(part | {"content": texts[kind].take(part["content"])})
        elif kind != "tool-call":
            parts.append(part)
        elif call := next(calls, None):
            parts.append(part | _call(call))
    if rest := texts["text"].rest():
        parts.append({"part_kind": "text", "content": well_formed(rest)})
    parts += map(_call, calls)
    return theirs.ModelMessagesTypeAdapter.validate_python([native | {"parts": parts}])[0]


def _call(call: Call) -> Json:
    named = {"tool_name": call.name, "args": object_text(call), "tool_call_id": call.id}
    return {"part_kind": "tool-call", **named}


def show_piece(event: Any, context: ModelContext | Listener) -> None:
    match event:
        case theirs.PartStartEvent(part=theirs.TextPart(content=text)):
            context.on_text(text)
        case theirs.PartDeltaEvent(delta=theirs.TextPartDelta(content_delta=text)):
            context.on_text(text)
        case theirs.PartStartEvent(part=theirs.ThinkingPart(content=text)):
            context.on_thinking(text)
        case theirs.PartDeltaEvent(delta=theirs.ThinkingPartDelta(content_delta=text)):
            context.on_thinking(text)


def without_keys(model: Any, text: str) -> str:
    """A provider's error may quote its key, which the library reads from the environment."""
    clients = [getattr(each, "client", None) for each in _models_in(model)]
    keys = [getattr(each, name, None) for each in clients for name in ("api_key", "auth_token")]
    keys += [value for name, value in os.environ.items() if name.endswith("API_KEY")]
    return redact(text, [key for key in keys if isinstance(key, str)])


def _models_in(model: Any) -> Iterator[Any]:
    yield model
    for each in filter(None, [getattr(model, "wrapped", None), *getattr(model, "models", ())]):
        yield from _models_in(each)


def _is_cut(response: Any, model: Any) -> bool:
    """The library takes a stream that just stops for a whole one. A test's model has no URL."""
    kinds = {kind.__name__ for each in _models_in(model) for kind in type(each).__mro__}
    was_told = (response.provider_details or {}).keys() & {"finish_reason", "refusal"}
    is_made_up = "OpenAIChatModel" in kinds and not was_told
    return bool(response.provider_url) and (response.finish_reason is None or is_made_up)


def reply_of(response: Any, model: Any) -> Reply:
    if _is_cut(response, model):
        raise _failures.cut_short()
    if response.finish_reason == "error":
        raise ModelError("the provider reported a failure", is_transient=True)
    [dumped] = theirs.ModelMessagesTypeAdapter.dump_python(
        [response], mode="json", exclude_none=True
    )
    texts = {"text": "", "thinking": ""}
    for part in dumped["parts"]:
        if part["part_kind"] in texts:
            texts[part["part_kind"]] += part["content"]
            part["content"] = len(part["content"])
        elif part["part_kind"] == "tool-call":
            part.pop("args", None)
    usage, reason = response.usage, response.finish_reason
    return Reply(
        text=texts["text"],
        thinking=texts["thinking"],
        calls=[Call(c.tool_call_id, c.tool_name, _arguments(c)) for c in response.tool_calls],
        finish_reason=_REASONS.get(reason, reason).upper(),
        usage=TokenUsage(
            usage.input_tokens,
            usage.output_tokens,
            usage.input_tokens + usage.output_tokens,
            usage.cache_read_tokens,
            usage.output_reasoning_tokens,
        ),
        cache_write_tokens=usage.cache_write_tokens,
        cost=usage.cost,
        native={_FORMAT: {key: dumped[key] for key in (*_ORIGIN, "parts") if key in dumped}},
    )


def _arguments(call: Any) -> str:
    return call.args if isinstance(call.args, str) else str(call.args_as_json_str())
