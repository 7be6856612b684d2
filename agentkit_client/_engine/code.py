"""The part of an agent that is never stored: functions, model objects, types and addresses."""

from collections.abc import Collection
from typing import Any

from agentkit_client._engine.spec import Named


class Code:
    """Each thing under a name such as `desk/billing:tool refund`: its place, and what it is.

    Attributes:
        is_portable: Whether every process with the same definition would have the same code. A
            closure, a bound method or a model object may hold one tenant's data.
        needed: The names without which a run may not get to its end, in order.
    """

    def __init__(self) -> None:
        self.is_portable = True
        self.needed: dict[Named, None] = {}
        self._things: dict[Named, Any] = {}

    def add(
        self, place: str, what: str, thing: object, *, is_portable: bool, is_needed: bool = True
    ) -> Named:
        name, count = f"{place}:{what}", 1
        while self._things.setdefault(name, thing) is not thing:  # two lambdas, say
            count += 1
            name = f"{place}:{what} {count}"
        self.is_portable &= is_portable
        if is_needed:
            self.needed[name] = None
        return name

    def find(self, name: Named, others: Collection[Named] = ()) -> Any | None:
        """A release may have moved it to another member, where it counts if it is the only one.

        `others` are the names that the run's definition has. Those did not move anywhere.
        """
        if name in self._things:
            return self._things[name]
        moved = [
            thing
            for each, thing in self._things.items()
            if _what(each) == _what(name) and each not in others
        ]
        functions = {id(getattr(thing, "function", thing)) for thing in moved}
        return moved[0] if len(functions) == 1 else None

    def lacks(self, needs: list[Named]) -> list[str]:
        return sorted({shown(name) for name in needs if self.find(name, needs) is None})


def shown(name: Named) -> str:
    """As people know it: a tool by its name alone."""
    what = _what(name)
    return what.split()[1] if what.startswith("tool ") else what


def _what(name: Named) -> str:
    return name.partition(":")[2]
