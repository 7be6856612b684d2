"""A mixin for structs whose repr must be safe to log."""

from typing import Any, ClassVar


class Redacted:
    """Prints only the fields in `_printable`, so prompts and answers stay out of logs."""

    __slots__ = ()

    _printable: ClassVar[tuple[str, ...]] = ()

    def __rich_repr__(self) -> list[tuple[str, Any]]:
        return [(name, getattr(self, name)) for name in self._printable]

    def __repr__(self) -> str:
        fields = [f"{name}={value!r}" for name, value in self.__rich_repr__()]
        return f"{type(self).__name__}({', '.join([*fields, '...'])})"
