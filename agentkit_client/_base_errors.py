"""The errors that results raise. The others hold results, so they are one layer up."""

from typing import Any


class AgentError(Exception):
    """The root of every error in this package."""

    def __reduce__(self) -> tuple[Any, ...]:
        # The default calls __init__ with the message alone, which most subclasses refuse.
        return _restore, (type(self), self.args), self.__dict__


def _restore(kind: type[AgentError], args: tuple[Any, ...]) -> AgentError:
    error = kind.__new__(kind)
    error.args = args
    return error


class OutputError(AgentError):
    """The run has no answer, or none that fits the agent's `output_type`."""
