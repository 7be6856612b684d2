"""The arguments of one start, and the checks that need no definition."""

import os
from collections.abc import Mapping, Sequence
from typing import Any, TypeAlias, TypedDict

from agentkit_client._definition import names
from agentkit_client._definition.budget import Budget
from agentkit_client._definition.plan import Plan
from agentkit_client.errors import DefinitionError
from agentkit_client.models import File
from agentkit_client.results import Message

Media: TypeAlias = str | os.PathLike[str] | bytes | File


class StartOptions(TypedDict, total=False):
    """The keyword arguments of `start`, which `run`, `stream` and `map` take too.

    Attributes:
        plan: The steps for a plan-execute agent: a `Plan`, or the server's JSON form of one.
        history: Earlier turns: a result's `history` or `messages`, or OpenAI-style dicts.
        session_id: A label; Conductor keeps no conversation under it.
        context: JSON data that the model sees and tools find in `ToolContext.state`.
        private: JSON data that tools find in `ToolContext.private`, and that no model sees.
        deps: An object for `ToolContext.deps`, in place of the runtime's. The run's calls are
            then served in this process only.
        budget: The most that the run may spend, beside any budget of its agents.
        media: For the model to see: URLs, or files as `File`, `Path` or bytes.
        credentials: Secrets that the run needs; each must be declared in its definition.
        idempotency_key: A repeated start with this key joins the first one's run, which must
            have the same `private`.
        max_duration: Seconds after which the server ends the run as `TIMED_OUT`.
        version: Of a deployed agent.
        model: Replaces the model of the agent and its members, for this run only.
    """

    plan: Plan | Mapping[str, Any] | None
    history: Sequence[Message | Mapping[str, Any]] | None
    session_id: str | None
    context: Mapping[str, Any] | None
    private: Mapping[str, Any] | None
    deps: object
    budget: Budget | None
    media: Media | Sequence[Media] | None
    credentials: Sequence[str] | None
    idempotency_key: str | None
    max_duration: float | None
    version: int | None
    model: str | None


def check_options(prompt: str, options: StartOptions) -> None:
    if unknown := options.keys() - StartOptions.__optional_keys__:
        raise DefinitionError(f"a start has no argument {min(unknown)!r}")
    if not isinstance(prompt, str):
        raise DefinitionError(f"the prompt must be text, not {type(prompt).__name__}")
    if not (prompt.strip() or options.get("media") or options.get("context")):
        raise DefinitionError("the prompt is blank")
    if (model := options.get("model")) is not None:
        names.check_model(model, "start")
    if (seconds := options.get("max_duration")) is not None and seconds <= 0:
        raise DefinitionError("max_duration must be above zero")
    if not isinstance(options.get("budget"), Budget | None):
        raise DefinitionError("budget must be a Budget, such as Budget(tokens=50_000)")
    if (key := options.get("idempotency_key")) is not None and not str(key).strip():
        raise DefinitionError("idempotency_key is blank, which the server takes for none")
