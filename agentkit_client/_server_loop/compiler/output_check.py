"""Asking the model again when its answer does not fit the agent's `output_type`."""

from collections.abc import Sequence
from typing import Any

import msgspec

from agentkit_client import _codec
from agentkit_client._answer import find_answer
from agentkit_client._definition import names
from agentkit_client._definition.agent import Agent
from agentkit_client._server_loop.compiler.declarations import first_schema
from agentkit_client._server_loop.compiler.rule_worker import Rule
from agentkit_client._server_loop.record.rulings import Ruling, Verdict

_NAME = "output_type"  # of the guardrail event that reports a misfit


class OutputCheck(Rule, frozen=True):
    """A type has no spelling of its own in a worker's name, so its schema stands for it."""

    tag = "OutputCheck"
    unnamed = ("output_type",)
    retries: int
    schema_digest: str
    output_type: Any

    def refusal(self, answer: Any, earlier: Sequence[Ruling]) -> Ruling | None:
        """`None` if it fits, or if the retries are used up: the result then says what is wrong."""
        misfits = [v for each in earlier for v in each.verdicts if (v.index, v.name) == (-1, _NAME)]
        try:
            if len(misfits) < self.retries:
                find_answer(answer, self.output_type)
        except msgspec.ValidationError as error:
            verdict = Verdict(-1, _NAME, False, str(error))
            return Ruling(subject="answer", verdicts=[verdict], action="retry", message=str(error))
        return None


def output_check(agent: Agent[Any]) -> OutputCheck | None:
    if not agent.output_retries:
        return None
    schema = first_schema(agent.output_type) or _codec.schema_of(agent.output_type)
    return OutputCheck(
        agent.output_retries, names.digest(_codec.to_text(schema)), agent.output_type
    )
