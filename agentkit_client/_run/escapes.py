"""Keeping whatever user code raises from ending the tasks around it."""

import anyio.lowlevel

from agentkit_client.errors import AgentError


async def contained(error: BaseException) -> Exception:
    """`error` as an ordinary exception, unless it ends the program or is our own cancellation.

    User code can let out a `SystemExit`, a test's outcome, or the cancellation of some future.
    """
    if isinstance(error, Exception):
        return error
    if isinstance(error, KeyboardInterrupt | GeneratorExit):
        raise error
    await anyio.lowlevel.checkpoint()  # raises if this task really is cancelled
    ordinary = AgentError(describe(error))
    ordinary.__cause__ = error
    return ordinary


def describe(error: BaseException) -> str:
    text = f"{type(error).__name__}: {error}".removesuffix(": ")
    return text.encode(errors="replace").decode()  # JSON cannot carry a lone surrogate
