"""Makes exported classes go by the names that users import them under."""

import contextlib
import inspect
import sys
import typing


def publish(module_name: str) -> None:
    """Give each class in a module's `__all__` that module, if it was defined in a private one.

    Reprs, tracebacks and pickles then hold a name that stays valid when a private file moves.
    """
    module = sys.modules[module_name]
    for name in module.__all__:
        kind = getattr(module, name)
        if inspect.isclass(kind) and "._" in kind.__module__:
            # An annotation in quotes is looked up in `__module__`, so it is evaluated first.
            with contextlib.suppress(NameError):
                hints = typing.get_type_hints(kind, include_extras=True)
                kind.__annotations__ = {key: hints[key] for key in inspect.get_annotations(kind)}
            kind.__module__ = module_name
