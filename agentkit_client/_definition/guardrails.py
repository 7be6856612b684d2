"""Checks on a prompt, an answer or a tool's arguments."""

import functools
import re
from collections.abc import Awaitable, Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import Any, Literal, TypeAlias, TypedDict, Unpack, get_args, overload

from agentkit_client._definition import names
from agentkit_client._definition.context import ToolContext
from agentkit_client._definition.parameters import annotated_part
from agentkit_client.errors import DefinitionError

Position: TypeAlias = Literal["input", "output"]
OnFail: TypeAlias = Literal["raise", "retry", "fix", "human"]


@dataclass(frozen=True)
class GuardrailResult:
    """A guardrail's verdict.

    Attributes:
        message: Why the text failed. The model, the reviewer or the run's `reason` gets it.
        fixed: With `on_fail="fix"`, the text to use instead. Without one the run fails.
    """

    passed: bool
    message: str = ""
    fixed: str | None = None


_Checked: TypeAlias = bool | GuardrailResult | Awaitable[bool | GuardrailResult]
Check: TypeAlias = Callable[[str], _Checked] | Callable[[str, ToolContext[Any]], _Checked]


@dataclass(frozen=True, kw_only=True)
class Guardrail:
    """What all guardrails share. Make one with `RegexGuardrail`, `LLMGuardrail` or `@guardrail`.

    Attributes:
        name: Shown in events and in the reason of a failed run.
        position: On an agent, whether it checks the prompt or the answer. On a tool it always
            checks the arguments, before the call.
        on_fail: `raise` fails the run, `retry` tells the model to try again, `fix` carries on
            with corrected text, and `human` pauses the run for a review.
        max_retries: How often `retry` may ask again before the run fails.
    """

    name: str = ""
    position: Position = "output"
    on_fail: OnFail = "raise"
    max_retries: int = 3

    def __post_init__(self) -> None:
        for option, allowed in (("position", Position), ("on_fail", OnFail)):
            if getattr(self, option) not in get_args(allowed):
                raise self._error(f"{option} must be one of {', '.join(get_args(allowed))}")
        if self.max_retries < 0:
            raise self._error("max_retries cannot be negative")

    def _error(self, problem: str) -> DefinitionError:
        return DefinitionError(f"guardrail {self.name!r}: {problem}")


@dataclass(frozen=True)
class RegexGuardrail(Guardrail):
    """Searches the text with Python regular expressions.

    Attributes:
        patterns: One or several, as text or compiled.
        mode: `block` fails text that matches any pattern, `allow` text that matches none.
        message: Why the text failed.
        replacement: With `on_fail="fix"`, the plain text that takes the place of each match.
    """

    patterns: str | re.Pattern[str] | Sequence[str | re.Pattern[str]]
    mode: Literal["block", "allow"] = "block"
    message: str = ""
    replacement: str = "[removed]"

    def __post_init__(self) -> None:
        object.__setattr__(self, "name", self.name or "regex")
        super().__post_init__()
        object.__setattr__(self, "patterns", patterns_of(self))
        if not self.patterns:
            raise self._error("it needs a pattern")
        if self.mode not in ("block", "allow"):
            raise self._error("mode must be block or allow")
        if self.mode == "allow" and self.on_fail == "fix":
            raise self._error("mode='allow' has no match to replace: use on_fail='retry'")


def patterns_of(guardrail: RegexGuardrail) -> tuple[re.Pattern[str], ...]:
    given = guardrail.patterns
    try:
        return tuple(map(re.compile, [given] if isinstance(given, str | re.Pattern) else given))
    except re.error as error:
        problem = f"{error.pattern!r} is no regular expression: {error}"
        raise DefinitionError(f"guardrail {guardrail.name!r}: {problem}") from error


@dataclass(frozen=True)
class LLMGuardrail(Guardrail):
    """Has a model judge the text. A verdict that cannot be read counts as a failure.

    Attributes:
        model: `provider/model`, which the server calls.
        policy: What the text must or must not do, in plain words.
    """

    model: str
    policy: str

    def __post_init__(self) -> None:
        object.__setattr__(self, "name", self.name or "policy")
        super().__post_init__()
        names.check_model(self.model, f"guardrail {self.name!r}")
        if not self.policy.strip():
            raise self._error("its policy is blank")


@dataclass(frozen=True)
class FunctionGuardrail(Guardrail):
    """Made by `@guardrail`, and callable as before."""

    function: Check

    def __post_init__(self) -> None:
        object.__setattr__(self, "name", self.name or annotated_part(self.function).__name__)
        super().__post_init__()

    def __call__(self, text: str, *args: Any, **kwargs: Any) -> Any:
        return self.function(text, *args, **kwargs)


class GuardrailOptions(TypedDict, total=False):
    """The keyword arguments of `@guardrail`."""

    name: str
    position: Position
    on_fail: OnFail
    max_retries: int


@overload
def guardrail(function: Check, /, **options: Unpack[GuardrailOptions]) -> FunctionGuardrail: ...
@overload
def guardrail(**options: Unpack[GuardrailOptions]) -> Callable[[Check], FunctionGuardrail]: ...
def guardrail(function: Check | None = None, /, **options: Unpack[GuardrailOptions]) -> Any:
    """Make a guardrail of a function, plain or async, from text to a bool or `GuardrailResult`.

    Data, such as a tool's arguments, arrives as JSON text. A second parameter of type
    `ToolContext` gets the run's `private` and `deps`. The options are those of `Guardrail`.
    """
    if function is None:
        return functools.partial(guardrail, **options)
    return FunctionGuardrail(function, **options)


def as_guardrails(given: Iterable[Guardrail | Check], owner: str) -> tuple[Guardrail, ...]:
    """A plain function is a guardrail with the default options."""
    found: list[Guardrail] = []
    for item in names.listed(given):
        if isinstance(item, RegexGuardrail | LLMGuardrail | FunctionGuardrail):
            found.append(item)
        elif callable(item) and not isinstance(item, Guardrail):
            found.append(FunctionGuardrail(item))
        else:
            raise DefinitionError(f"{owner}: {item!r} is not a guardrail; use @guardrail")
    return tuple(found)
