"""A provider's failure as a `ModelError`: whether it may pass, and whether the context is full."""

import re
from typing import Any

from agentkit_client import _codec
from agentkit_client.errors import ModelError

_CONTEXT_IS_FULL = re.compile(
    r"context[ _](length|window|size|limit)|(prompt|input) is too long|maximum prompt length"
    r"|input token count.*exceeds|reduce the length of the messages|too many tokens"
    r"|maximum model length|exceeded model token limit|tokens exceed the configured limit",
    re.IGNORECASE,
)
# Groq refuses its own model's malformed call with a 400. The next attempt is a new sample.
_BAD_SAMPLE = re.compile("tool call validation failed|failed to call a function", re.IGNORECASE)
_LASTING = re.compile("invalid|authentication|permission|not_found|billing|quota|policy")


def refusal(message: str, status: int | None, retry_after: float | None = None) -> ModelError:
    """A rate limit may speak of tokens too, so there the status decides and not the words."""
    is_full = status != 429 and bool(_CONTEXT_IS_FULL.search(message))
    may_pass = status is None or status in (408, 409, 429) or (status >= 500 and status != 501)
    return ModelError(
        message,
        status=status,
        is_transient=(may_pass or bool(_BAD_SAMPLE.search(message))) and not is_full,
        is_context_full=is_full,
        retry_after=retry_after,
    )


def reported(error: Any) -> ModelError:
    """A failure that came inside a reply, after a status of 200."""
    details = error if isinstance(error, dict) else {"message": error}
    kind = f"{details.get('type')} {details.get('code')}"
    codes = (str(details.get(key)) for key in ("status_code", "code"))
    status = next((int(code) for code in codes if re.fullmatch(r"[45]\d\d", code)), None)
    words = _codec.to_text(details.get("message") or error or "no reason was given")
    failure = refusal(f"the provider reported: {words}", 429 if "rate_limit" in kind else status)
    if status is None and _LASTING.search(kind):
        failure.is_transient = False
    return failure


def cut_short() -> ModelError:
    return ModelError("the reply was cut off before its end", is_transient=True)
