"""How a command ends. Scripts depend on these numbers."""

import enum

from agentkit_client import errors


class Exit(enum.IntEnum):
    OK = 0
    RUN_FAILED = 1
    USAGE = 2
    WAITING = 3
    NOT_FOUND = 4
    SERVER = 5
    TIMEOUT = 124  # as timeout(1) has it


class CommandError(Exception):
    """A problem that one message explains."""

    def __init__(self, message: str, code: Exit = Exit.USAGE) -> None:
        super().__init__(message)
        self.code = code


def exit_code(error: CommandError | errors.AgentError) -> Exit:
    match error:
        case CommandError():
            return error.code
        case errors.DefinitionError() | errors.UnsupportedError():
            return Exit.USAGE
        case errors.AgentNotFoundError() | errors.NotWaitingError():
            return Exit.NOT_FOUND
        case errors.AgentRunError():
            return Exit.RUN_FAILED
        case _:
            return Exit.SERVER
