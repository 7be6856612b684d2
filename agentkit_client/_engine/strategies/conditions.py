"""A plan's `success_condition`: fields of `$`, literals, comparisons, `&&`, `||` and `!`."""

import ast
import operator
import re
from collections.abc import Callable
from typing import Any

from agentkit_client._engine.endings import RunFailedError

_SPELLING = {"$": "it", "&&": " and ", "||": " or ", "===": "==", "!==": "!=", "!=": "!=", "!": "~"}
_TOKEN = re.compile(r"""'[^']*'|"[^"]*"|\$|&&|\|\||[=!]==|!=|!""")
_WORDS = {"true": True, "false": False, "null": None}
_COMPARISONS: dict[type, Callable[[Any, Any], Any]] = {
    ast.Eq: operator.eq,
    ast.NotEq: operator.ne,
    ast.Lt: operator.lt,
    ast.LtE: operator.le,
    ast.Gt: operator.gt,
    ast.GtE: operator.ge,
}


def holds(condition: str | None, result: Any) -> bool:
    """Without a condition, a result fails if it is null, says `passed: false` or holds ERROR."""
    if not condition:
        if isinstance(result, dict):
            return result.get("passed") is not False
        return result is not None and not (isinstance(result, str) and "ERROR" in result)
    python = _TOKEN.sub(lambda token: _SPELLING.get(token[0], token[0]), condition).strip()
    try:
        return bool(_value(ast.parse(python, mode="eval").body, result))
    except TypeError:  # such as a missing field that is compared with a number
        return False
    except (SyntaxError, ValueError, RecursionError) as error:
        reason = f"the plan's success_condition {condition!r} cannot be read"
        raise RunFailedError(reason, may_retry=False) from error


def _value(node: ast.expr, result: Any) -> Any:
    """A model may have written it, so it is never evaluated as Python."""
    match node:
        case ast.Name(id=name) if name == "it" or name in _WORDS:
            return _WORDS.get(name, result)
        case ast.Attribute(value=holder, attr=field):
            held = _value(holder, result)
            if isinstance(held, dict):
                return held.get(field)
            return len(held) if field == "length" else None
        case ast.UnaryOp(op=ast.Invert(), operand=operand):
            return not _value(operand, result)
        case ast.BoolOp(op=op, values=parts):
            return (all if isinstance(op, ast.And) else any)(_value(each, result) for each in parts)
        case ast.Compare(left=left, ops=[op], comparators=[right]) if type(op) in _COMPARISONS:
            return _COMPARISONS[type(op)](_value(left, result), _value(right, result))
    return ast.literal_eval(node)
