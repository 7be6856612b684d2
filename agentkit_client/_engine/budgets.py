"""Holding what has been spent against the budgets that bind an agent."""

from collections.abc import Iterator
from decimal import Decimal

from agentkit_client._engine.endings import HaltedError, RunFailedError
from agentkit_client._engine.journal import entries as e
from agentkit_client._engine.scope import Scope
from agentkit_client.models import Reply


def halt_before_call(scope: Scope) -> e.Halt | None:
    """Why no further model call may be made, if there is a reason."""
    for path, name, left in _left(scope):
        if name != "tool_calls" and left <= 0:
            return _used_up(scope, path)
    return None


def charge(scope: Scope, key: str, reply: Reply | None, tool_calls: int) -> None:
    """A reply's tokens are known only now. If they or its calls pass a limit, it is dropped."""
    if not scope.budgets:
        return
    journal = scope.run.journal
    if not (charged := journal.find(key, e.Charged)):
        wanted = {"tool_calls": tool_calls}
        over = [path for path, name, left in _left(scope, reply) if left < wanted.get(name, 0)]
        halt = _used_up(scope, over[0]) if over else None
        charged = journal.add(e.Charged(key, tool_calls=0 if halt else tool_calls, halt=halt))
    if charged.halt:
        raise HaltedError(charged.halt)


def _left(scope: Scope, reply: Reply | None = None) -> Iterator[tuple[str, str, Decimal]]:
    """Outermost first, since that one ends the most."""
    for path, limits in scope.budgets:
        spent = scope.run.ledger.spent_within(path)
        used = {
            "tokens": spent.tokens.total_tokens,
            "model_calls": spent.model_calls,
            "tool_calls": spent.tool_calls,
            "cost": spent.cost,
        }
        for name, limit in limits.items():
            if (amount := used[name]) is None:
                model = repr(reply.model) if reply else "one of its models"
                reason = f"its budget has a cost, but the prices of {model} are not known"
                raise RunFailedError(reason, may_retry=False)
            yield path, name, Decimal(str(limit)) - amount


def _used_up(scope: Scope, path: str) -> e.Halt:
    name = scope.run.ledger.executions[path].agent_name
    owner = "the run" if path == e.ROOT else f"agent {name!r}"
    return e.Halt(path, "BUDGET", f"{owner} has used up its budget")
