"""OpenTelemetry spans for runs, pauses, tools and model calls, under the GenAI conventions.

Nothing is imported here unless the application has imported OpenTelemetry itself, as any that
exports spans must have.
"""

import contextlib
import functools
import os
import sys
from collections.abc import Iterator, Mapping, Sequence
from typing import TYPE_CHECKING, Any

from agentkit_client import _codec
from agentkit_client.results import AgentResult, Pause, Status, TokenUsage

if TYPE_CHECKING:
    from opentelemetry.trace import Span

_CAPTURE = "OTEL_INSTRUMENTATION_GENAI_CAPTURE_MESSAGE_CONTENT"
_CAPTURING = ("true", "1", "span_only", "span_and_event")
_EXECUTION_ID = "agentkit.execution.id"

open_runs: "dict[str, RunTrace]" = {}  # by execution id


class RunTrace:
    """The span of one run, and those of its open pauses."""

    def __init__(self, span: "Span") -> None:
        self.span = span
        self._execution_id = ""
        self._pauses: dict[str, Span] = {}

    def on_started(self, execution_id: str) -> None:
        self.span.set_attribute(_EXECUTION_ID, execution_id)
        if open_runs.setdefault(execution_id, self) is self:
            self._execution_id = execution_id

    def on_pauses(self, pauses: Sequence[Pause]) -> None:
        for pause_id in self._pauses.keys() - {pause.id for pause in pauses}:
            self._pauses.pop(pause_id).end()
        for pause in pauses:
            if pause.id not in self._pauses and self.span.is_recording():
                attributes = {
                    "gen_ai.agent.name": pause.agent_name,
                    "agentkit.pause.id": pause.id,
                    "agentkit.pause.tools": [call.name for call in pause.tool_calls],
                    _EXECUTION_ID: pause.execution_id,
                }
                self._pauses[pause.id] = _start(f"pause {pause.kind}", attributes, self.span)

    def on_result(self, result: AgentResult[Any]) -> None:
        if not self.span.is_recording():
            return
        finish_reason = (result.finish_reason or result.status).lower()
        self.span.set_attributes(
            {
                "gen_ai.usage.input_tokens": result.token_usage.prompt_tokens,
                "gen_ai.usage.output_tokens": result.token_usage.completion_tokens,
                "gen_ai.response.finish_reasons": [finish_reason],
                "agentkit.run.status": str(result.status),
                "agentkit.run.rejected": result.rejected,
            }
        )
        answer = _message("assistant", result.text) | {"finish_reason": finish_reason}
        _add_content(self.span, "gen_ai.output.messages", [answer])
        self.end(None if result.status is Status.COMPLETED else str(result.status))

    def end(self, error_type: str | None = None) -> None:
        """Also for a run that goes on unseen, which leaves its span without a status."""
        self.on_pauses(())
        open_runs.pop(self._execution_id, None)
        self._execution_id = ""
        if self.span.is_recording():
            if error_type:
                _mark_failed(self.span, error_type)
            self.span.end()


def is_on() -> bool:
    return "opentelemetry.trace" in sys.modules


def begin_run(
    provider: str, agent_name: str, prompt: object, session_id: str | None
) -> RunTrace | None:
    """A child of the caller's current span, or `None` if it would not be recorded."""
    attributes = {
        "gen_ai.operation.name": "invoke_agent",
        "gen_ai.provider.name": provider,
        "gen_ai.agent.name": agent_name,
        "gen_ai.conversation.id": session_id,
    }
    span = _start(f"invoke_agent {agent_name}".strip(), attributes, None, kind="CLIENT")
    if not span.is_recording():
        return None
    _add_content(span, "gen_ai.input.messages", [_message("user", str(prompt))])
    return RunTrace(span)


@contextlib.contextmanager
def tool_span(
    name: str, call_id: str, arguments: Mapping[str, Any], run: RunTrace | None
) -> Iterator[dict[str, Any]]:
    """The current span while a tool runs. Put the tool's `result` in the dict that it gives."""
    attributes = {
        "gen_ai.operation.name": "execute_tool",
        "gen_ai.tool.name": name,
        "gen_ai.tool.type": "function",
        "gen_ai.tool.call.id": call_id,
    }
    span = _start(f"execute_tool {name}", attributes, run.span if run else None)
    _add_content(span, "gen_ai.tool.call.arguments", arguments)
    output: dict[str, Any] = {}
    with _current(span):
        yield output
        _add_content(span, "gen_ai.tool.call.result", _codec.sendable(output.get("result")))


def within_run(run_id: str) -> contextlib.AbstractContextManager[object]:
    """Make the run's span the current one, if this process has it."""
    if (run := open_runs.get(run_id)) is None:
        return contextlib.nullcontext()
    quiet = {"record_exception": False, "set_status_on_exception": False}
    within: contextlib.AbstractContextManager[object] = _api().use_span(run.span, **quiet)
    return within


class ChatTrace:
    """The span of one model call with its retries, and the metric of its tokens."""

    def __init__(self, span: "Span", model: dict[str, str]) -> None:
        self._span = span
        self._model = model

    def on_reply(self, text: str, finish_reason: str, usage: TokenUsage) -> None:
        self._span.set_attributes(
            {
                "gen_ai.response.finish_reasons": [finish_reason.lower()],
                "gen_ai.usage.input_tokens": usage.prompt_tokens,
                "gen_ai.usage.output_tokens": usage.completion_tokens,
                "gen_ai.usage.cache_read.input_tokens": usage.cached_tokens,
                "gen_ai.usage.reasoning.output_tokens": usage.reasoning_tokens,
            }
        )
        answer = _message("assistant", text) | {"finish_reason": finish_reason.lower()}
        _add_content(self._span, "gen_ai.output.messages", [answer])
        for kind, count in (("input", usage.prompt_tokens), ("output", usage.completion_tokens)):
            _token_usage().record(count, self._model | {"gen_ai.token.type": kind})


@contextlib.contextmanager
def chat_span(provider: str, name: str, settings: Mapping[str, Any]) -> Iterator[ChatTrace | None]:
    """The current span while a model is asked, or `None` if nothing is traced."""
    if not is_on():
        yield None
        return
    model = {
        "gen_ai.operation.name": "chat",
        "gen_ai.provider.name": provider,
        "gen_ai.request.model": name,
    }
    span = _start(f"chat {name}", model, None, kind="CLIENT")
    span.set_attributes({f"gen_ai.request.{k}": v for k, v in settings.items() if v is not None})
    with _current(span):
        yield ChatTrace(span, model)


@functools.cache
def _token_usage() -> Any:
    from opentelemetry.metrics import get_meter  # noqa: PLC0415

    return get_meter("agentkit_client").create_histogram(
        "gen_ai.client.token.usage", "{token}", "Tokens that a model read or wrote in one call"
    )


@contextlib.contextmanager
def _current(span: "Span") -> Iterator[None]:
    # An exception's message may hold content, so only its type is recorded.
    quiet = {"record_exception": False, "set_status_on_exception": False}
    with _api().use_span(span, end_on_exit=True, **quiet):
        try:
            yield
        except Exception as error:
            _mark_failed(span, type(error).__name__)
            raise


def _api() -> Any:
    return sys.modules["opentelemetry.trace"]


def _start(
    name: str, attributes: Mapping[str, Any], parent: "Span | None", kind: str = "INTERNAL"
) -> "Span":
    api = _api()
    span: Span = api.get_tracer("agentkit_client").start_span(
        name,
        context=parent and api.set_span_in_context(parent),
        kind=api.SpanKind[kind],
        attributes={key: value for key, value in attributes.items() if value},
    )
    return span


def _mark_failed(span: "Span", error_type: str) -> None:
    span.set_attribute("error.type", error_type)
    span.set_status(_api().StatusCode.ERROR)


def _message(role: str, text: str) -> dict[str, Any]:
    return {"role": role, "parts": [{"type": "text", "content": text}]}


def _add_content(span: "Span", attribute: str, value: object) -> None:
    if os.environ.get(_CAPTURE, "").strip().lower() in _CAPTURING:
        span.set_attribute(attribute, _codec.to_text(value))
