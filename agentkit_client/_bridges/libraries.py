"""Recognising a library's objects without importing the library."""

import sys


def is_instance(value: object, module: str, name: str) -> bool:
    """Nobody can hold an instance of a class whose module was never imported."""
    kind = getattr(sys.modules.get(module), name, None)
    return kind is not None and isinstance(value, kind)
