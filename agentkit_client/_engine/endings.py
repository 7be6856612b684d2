"""What unwinds a run's steps before they have all been taken."""

from agentkit_client._engine.journal.entries import ROOT, Halt

STOPPED = Halt(ROOT, "TOOL_CALLS", "the run was told to stop")


class RunFailedError(Exception):
    """An agent cannot go on. The run fails, unless its caller or a plan's fallback takes over.

    Attributes:
        may_retry: False if the cause is on record, so that the run would only fail again.
        is_attributed: Whether the message says which agent failed.
    """

    def __init__(self, reason: str, *, may_retry: bool = True, is_attributed: bool = False) -> None:
        super().__init__(reason)
        self.may_retry = may_retry
        self.is_attributed = is_attributed


class RejectedError(RunFailedError):
    """A person refused something without which the agent cannot go on."""

    def __init__(self, reason: str) -> None:
        super().__init__(reason, may_retry=False, is_attributed=True)


class HaltedError(Exception):
    """A budget is used up, or the run was told to stop."""

    def __init__(self, halt: Halt) -> None:
        super().__init__(halt.reason)
        self.halt = halt
