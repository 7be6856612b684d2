"""Commands to copy, for carrying on with a run later."""

import shlex
from dataclasses import dataclass

from rich.text import Text

from agentkit_client.cli import _views
from agentkit_client.cli._options import PROGRAM
from agentkit_client.cli._output import line
from agentkit_client.results import Pause


@dataclass(frozen=True)
class Hints:
    """Commands for one run.

    Attributes:
        url: Only if it was given as an option; the environment will still be there.
        target: The `module:attribute` whose tools this process serves.
    """

    execution_id: str
    url: str | None = None
    target: str | None = None

    def come_back(self) -> list[Text]:
        if self.target is None:
            return [line("The run goes on. To follow it:"), self._command("watch")]
        return [
            line("The run stays open. To follow it and serve its tools again:"),
            self._command("watch", "--agent", self.target),
        ]

    def answer(self, pause: Pause) -> list[Text]:
        if _views.takes_verdict(pause):
            commands = [self._command(verb, "--pause", pause.id) for verb in ("approve", "reject")]
        else:
            commands = [self._command("respond", "ANSWER", "--pause", pause.id)]
        return [line("To answer:"), *commands]

    def _command(self, verb: str, *rest: str) -> Text:
        server = ["--url", self.url] if self.url else []
        return line("  ", (shlex.join([PROGRAM, verb, self.execution_id, *rest, *server]), "cyan"))
