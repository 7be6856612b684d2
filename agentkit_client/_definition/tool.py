"""Python functions as tools."""

import copy
import functools
import inspect
from collections.abc import Awaitable, Callable, Mapping, Sequence
from types import MethodType
from typing import (
    Any,
    Concatenate,
    Generic,
    ParamSpec,
    Self,
    TypeAlias,
    TypedDict,
    TypeVar,
    Unpack,
    overload,
)

from agentkit_client._definition import names
from agentkit_client._definition.context import ToolContext
from agentkit_client._definition.guardrails import Check, Guardrail, as_guardrails
from agentkit_client._definition.parameters import annotated_part, docstring_of, signature_of
from agentkit_client._definition.signature import Rule, SchemaSignature, Signature
from agentkit_client.errors import DefinitionError

P = ParamSpec("P")
Q = ParamSpec("Q")
R = TypeVar("R")

ApprovalRule: TypeAlias = Callable[..., bool | Awaitable[bool]]
"""Says whether one call needs approval. It takes any of the tool's parameters, by name."""


class ToolRules(TypedDict, total=False):
    """The keyword arguments of `@tool` that several tools can share."""

    approval_required: bool | ApprovalRule
    approval_timeout: float
    stateful: bool
    timeout: float
    retries: int
    max_calls: int
    guardrails: Sequence[Guardrail | Check]
    credentials: Sequence[str]


class ToolOptions(ToolRules, total=False):
    """The keyword arguments of `@tool`."""

    name: str
    description: str


class Tool(Generic[P, R]):
    """A function that a model may call. Made by `@tool`, and callable as before."""

    def __init__(self, function: Callable[P, R], **options: Unpack[ToolOptions]) -> None:
        if not callable(function) or inspect.isclass(function):
            raise DefinitionError(f"a tool must be a function, not {function!r}")
        functools.update_wrapper(self, function, updated=())
        self.function = function
        self.options = options
        self.name: str = options.get("name", annotated_part(function).__name__)
        approval = options.get("approval_required", False)
        self.approval_required = bool(approval)  # whether any call may need it
        self.approval_rule = approval if callable(approval) else None
        self.approval_timeout = options.get("approval_timeout")
        self.stateful = options.get("stateful", False)
        self.timeout = options.get("timeout")
        self.retries = options.get("retries", 0)
        self.credentials = names.many(options.get("credentials", ()))
        self.max_calls = options.get("max_calls")
        self.guardrails = as_guardrails(options.get("guardrails", ()), f"tool {self.name!r}")
        self._check()
        self.description = options.get("description", docstring_of(function) or self.name)
        if not _awaits_instance(function):  # otherwise it is checked once it is bound
            self.description = options.get(
                "description", self.signature.description or self.description
            )
            if self.approval_rule:
                self._rule = Rule(self.approval_rule, self.signature, self.name)

    @staticmethod
    def from_schema(
        function: Callable[..., R],
        schema: Mapping[str, Any],
        *,
        with_context: bool = False,
        **options: Unpack[ToolOptions],
    ) -> "Tool[..., R]":
        """A tool from a ready JSON Schema. It takes the options of `@tool`.

        Args:
            function: Gets the arguments as one dict. Only the presence of the required ones
                has been checked.
            with_context: Pass it a `ToolContext` too, as its second argument.
        """
        made: Tool[..., R] = Tool.__new__(Tool)
        made.signature = SchemaSignature(schema, with_context=with_context)
        Tool.__init__(made, function, **options)
        return made

    @functools.cached_property
    def signature(self) -> Signature | SchemaSignature:
        """The parameters that the model fills."""
        if _awaits_instance(self.function):
            raise DefinitionError(f"tool {self.name!r} is a method: take it from an instance")
        return Signature(self.function, self.name)

    def __call__(self, *args: P.args, **kwargs: P.kwargs) -> R:
        return self.function(*args, **kwargs)

    @overload
    def __get__(self, instance: None, owner: type | None = None) -> Self: ...
    @overload
    def __get__(
        self: "Tool[Concatenate[Any, Q], R]", instance: object, owner: type | None = None
    ) -> "Tool[Q, R]": ...
    def __get__(self, instance: object, owner: type | None = None) -> "Tool[..., R]":
        """On a method, binds the tool as Python would bind the function."""
        if instance is None:
            return self
        return Tool(MethodType(self.function, instance), **self.options)

    def __repr__(self) -> str:
        return f"Tool(name={self.name!r})"

    def validate(self, arguments: Mapping[str, Any]) -> None:
        """Raise `ValueError`, with every mismatch, unless a call could be made with this JSON."""
        self.signature.values(arguments)

    def prepare(self, arguments: Mapping[str, Any], context: ToolContext) -> Callable[[], R]:
        """The call that a model asks for with this JSON, ready to make. Raises `ValueError`."""
        return self.signature.bind(self.function, arguments, context)

    def prepare_approval_check(
        self, arguments: Mapping[str, Any], context: ToolContext
    ) -> Callable[[], bool | Awaitable[bool]]:
        """A function that says whether this call needs approval. Raises `ValueError`."""
        if self.approval_rule is None:
            return lambda: self.approval_required
        return self._rule.bind(arguments, context)

    def _check(self) -> None:
        names.check_tool_name(self.name)
        if unknown := sorted(self.options.keys() - ToolOptions.__optional_keys__):
            raise DefinitionError(f"tool {self.name!r}: there is no option {unknown[0]!r}")
        for option in ("timeout", "approval_timeout", "max_calls"):
            if (limit := getattr(self, option)) is not None and limit <= 0:
                raise DefinitionError(f"tool {self.name!r}: {option} must be above zero")
        if self.retries < 0:
            raise DefinitionError(f"tool {self.name!r}: retries cannot be negative")
        if self.approval_timeout and not self.approval_required:
            raise DefinitionError(f"tool {self.name!r}: approval_timeout needs approval_required")


def _awaits_instance(function: Callable[..., Any]) -> bool:
    return inspect.isfunction(function) and [*signature_of(function).parameters][:1] == ["self"]


@overload
def tool(function: Callable[P, R], /, **options: Unpack[ToolOptions]) -> Tool[P, R]: ...
@overload
def tool(**options: Unpack[ToolOptions]) -> Callable[[Callable[P, R]], Tool[P, R]]: ...
def tool(function: Callable[..., Any] | None = None, /, **options: Unpack[ToolOptions]) -> Any:
    """Make a function a tool. Its annotations become the schema that the model sees.

    Other Parameters:
        name (str): What the model calls it; the function's name by default.
        description (str): What the model reads about it; by default the docstring, less what
            that says about each parameter, which goes in the schema.
        approval_required (bool | ApprovalRule): Pause the run for a person before each call, or
            before those for which a function returns true. The function takes any of the tool's
            parameters by name, and a `ToolContext` if it wants one.
        approval_timeout (float): Seconds after which a call that nobody has answered is denied.
        stateful (bool): Serve each run's calls only in the process that holds that run.
        timeout (float): Seconds for one attempt. A `def` tool cannot be interrupted: the model
            is told of the timeout, and the thread runs on.
        retries (int): Further attempts after an exception. By default there is none, and the
            model is shown the error.
        max_calls (int): The most calls in one run. The model gets an error for any more.
        guardrails (Sequence[Guardrail]): Checks on the arguments, made before each call.
        credentials (Sequence[str]): Server secrets to pass in `ToolContext.credentials`.
    """
    if function is None:
        return functools.partial(tool, **options)
    if isinstance(function, Tool):
        changed = copy.copy(function)  # which keeps a signature that was made from a schema
        Tool.__init__(changed, function.function, **(function.options | options))
        return changed
    return Tool(function, **options)
