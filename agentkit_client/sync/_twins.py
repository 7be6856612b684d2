"""Blocking classes whose methods are made from those of an async class."""

import contextlib
import functools
import inspect
from collections.abc import AsyncIterator, Callable, Generator, Iterable
from types import GenericAlias
from typing import Any, ClassVar, Self

from agentkit_client._definition.parameters import signature_of
from agentkit_client.sync._portal import Caller, Portal

_TWINS: dict[type, type["Twin"]] = {}


class Twin:
    """Stands for one async object. A subclass names its class: `class A(Twin, of=AsyncA)`."""

    __class_getitem__ = classmethod(GenericAlias)  # type: ignore[var-annotated]

    _original: ClassVar[type]
    _target: Any
    _portal: Portal

    def __init_subclass__(cls, of: type | None = None) -> None:
        if of is not None:
            cls._original, _TWINS[of] = of, cls
            for name, method in inspect.getmembers(of, inspect.isfunction):
                if not name.startswith("_") and name != "aclose":
                    setattr(cls, name, cls._blocking(method))

    def __getattr__(self, name: str) -> Any:
        """Attributes and properties are read as they are."""
        if name.startswith("_") or name == "aclose" or not hasattr(self._target, name):
            raise AttributeError(f"{type(self).__name__!r} object has no attribute {name!r}")
        return self._twin_of(getattr(self._target, name))

    def __dir__(self) -> Iterable[str]:
        return {*super().__dir__(), *dir(self._target)} - {"aclose"}

    def __repr__(self) -> str:
        return repr(self._target)

    @staticmethod
    def _blocking(method: Callable[..., Any]) -> Callable[..., Any]:
        signature = signature_of(method)

        @functools.wraps(method)
        def blocking(self: Twin, /, *args: Any, **kwargs: Any) -> Any:
            caller = Caller()
            if (on_pause := kwargs.get("on_pause")) and not inspect.iscoroutinefunction(on_pause):
                kwargs["on_pause"] = functools.partial(self._hand_over, caller, on_pause)
            bound = signature.bind(self._target, *args, **kwargs)
            prompts = bound.arguments.get("prompts")
            if isinstance(prompts, Iterable) and not isinstance(prompts, str | list | tuple):
                bound.arguments["prompts"] = caller.each(prompts)  # reading them may block
            call = functools.partial(method, *bound.args, **bound.kwargs)
            result = self._portal.call(call, caller)
            if isinstance(result, AsyncIterator):
                return self._twins_of(self._portal.iterate(result, caller))
            return self._twin_of(result)

        return blocking

    async def _hand_over(
        self, caller: Caller, on_pause: Callable[..., object], handle: object, pause: object
    ) -> None:
        await caller.run(on_pause, self._twin_of(handle), pause)

    def _twins_of(self, items: Generator[Any, None, None]) -> Generator[Any, None, None]:
        with contextlib.closing(items):
            for item in items:
                yield self._twin_of(item)

    def _twin_of(self, value: Any) -> Any:
        if (kind := _TWINS.get(type(value))) is None:
            return value
        twin = object.__new__(kind)
        twin._target, twin._portal = value, self._portal
        return twin


class Resource(Twin):
    """A twin that is opened by `with` or by its first call."""

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        self._target = self._original(*args, **kwargs)
        self._portal = Portal(self._target)

    def __enter__(self) -> Self:
        self._portal.__enter__()
        return self

    def __exit__(self, kind: object, error: BaseException | None, traceback: object) -> None:
        self._portal.close(error)

    def close(self) -> None:
        """Close it, as leaving `with` or the end of the program does. Twice does no harm."""
        self._portal.close()
