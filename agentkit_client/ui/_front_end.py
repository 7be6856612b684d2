"""What a page may do to a conversation, whichever protocol it speaks."""

import contextlib
from collections.abc import AsyncIterator, Awaitable, Callable
from functools import partial
from typing import Any, ClassVar, NamedTuple, Unpack

import msgspec

from agentkit_client import _codec
from agentkit_client._codec.writing import well_formed
from agentkit_client._run.handle import AgentHandle
from agentkit_client._run.start_options import StartOptions
from agentkit_client._runtime.conversation import (
    Conversation,
    StoredTurn,
    TurnOpenError,
    start_if_idle,
    stored_turns,
)
from agentkit_client.errors import AgentError, DefinitionError, NotWaitingError, UnsupportedError
from agentkit_client.results import Approve, Pause, Status
from agentkit_client.ui._dialect import Dialect, Json, Prompt, RefusedError, Wish
from agentkit_client.ui._parts import TurnView
from agentkit_client.ui._showing import UNAVAILABLE, Showing, fill, frames, logger, prompt_of


class Response(NamedTuple):
    """In the order of Starlette's arguments, so that `StreamingResponse(*response)` sends it."""

    body: AsyncIterator[bytes]
    status: int
    headers: dict[str, str]


class FrontEnd:
    """One conversation, for a page that is not trusted. Make one for each request.

    Args:
        chat: Your route chooses it, after it has checked who is asking.
        may_answer: Whether the page may answer pauses, or a test of each pause. A pause that it
            may not answer is shown as a wait, and the response stays open through it.
        by: The name to put on record with the page's verdicts.
        options: For each turn that the page starts, such as `private`.
    """

    _dialect: ClassVar[type[Dialect]]

    def __init__(
        self,
        chat: Conversation[Any],
        *,
        may_answer: bool | Callable[[Pause], bool] = False,
        by: str | None = None,
        **options: Unpack[StartOptions],
    ) -> None:
        self._chat = chat
        self._may_answer = may_answer if callable(may_answer) else lambda pause: may_answer
        self._by = by
        self._options = options

    async def post(self, body: object) -> Response:
        """Take a new message or an answer from a request's JSON, and stream the turn.

        A message that is sent again finds its turn, and starts no other.
        """
        return await _or_refusal(self._post(body))

    async def join(self) -> Response:
        """Stream the latest turn from its beginning, for a page that was loaded anew."""
        return await _or_refusal(self._join(self._dialect()))

    async def history(self) -> list[dict[str, Any]]:
        """The turns that have ended and the prompt of an open one, in the protocol's JSON."""
        messages: list[Json] = msgspec.to_builtins(await self._messages(self._dialect(), None))
        return messages

    async def _post(self, body: object) -> Response:
        dialect = self._dialect()
        try:
            wish = dialect.read(well_formed(body))
        except msgspec.ValidationError as error:
            raise RefusedError(400, f"The request is not of this protocol: {error}") from error
        turn = await self._latest()
        if wish.prompt and not (turn and prompt_of(turn).id == wish.prompt.id):
            return await self._start(dialect, wish.prompt)
        if wish.prompt and turn:
            _check_unchanged(wish.prompt, turn)
        if turn:
            await self._answer(turn.handle, wish)
        if turn and wish.retries:
            await _retry(turn.handle)
        if wish == Wish():
            return await self._join(dialect)
        return self._show(dialect, turn)

    async def _start(self, dialect: Dialect, prompt: Prompt) -> Response:
        options = self._options | {"idempotency_key": prompt.id}
        if prompt.files:
            options["media"] = prompt.files
        try:
            handle = await start_if_idle(self._chat, prompt.text, options)
        except TurnOpenError:
            raise RefusedError(409, "The last message is still being answered.") from None
        turn = StoredTurn(handle, prompt.text, prompt.id)
        if handle.joined and (latest := await self._latest()):
            if latest.key != prompt.id:
                raise RefusedError(409, "That message has been answered, and others followed it.")
            _check_unchanged(prompt, latest)
        return self._show(dialect, turn, is_new=not handle.joined)

    async def _answer(self, handle: AgentHandle[Any], wish: Wish) -> None:
        """An answer to a pause that has closed is passed over: the page then sees what won."""
        for pause in await handle.pauses() if wish.verdicts or wish.answers else ():
            calls = [call.id for call in pause.tool_calls]
            verdicts = {each: wish.verdicts[each] for each in calls if each in wish.verdicts}
            if not (verdicts or pause.id in wish.answers):
                continue
            if not self._may_answer(pause):
                raise RefusedError(403, "This page may not answer that.")
            with contextlib.suppress(NotWaitingError):
                if pause.kind == "approval":
                    await handle.decide(verdicts, pause=pause, by=self._by)
                elif pause.id not in wish.answers:  # a review, which the page shows on its call
                    is_approved = all(isinstance(each, Approve) for each in verdicts.values())
                    await handle.respond({"approved": is_approved, "by": self._by}, pause=pause)
                elif (answer := wish.answers[pause.id]) is None:
                    await handle.cancel("the person gave no answer")
                else:
                    signed = isinstance(answer, dict) and pause.kind == "review"
                    response = answer | {"by": self._by} if signed else answer
                    await handle.respond(response, pause=pause)

    async def _join(self, dialect: Dialect) -> Response:
        turn = await self._latest()
        is_open = turn is not None and not (await turn.handle.status()).is_complete
        return self._show(dialect, turn, reports_failure=is_open)

    def _show(
        self,
        dialect: Dialect,
        turn: StoredTurn | None,
        *,
        is_new: bool = False,
        reports_failure: bool = True,
    ) -> Response:
        if turn is None:
            if not dialect.restates_history:
                return _plain(204)
            return _event_stream(_nothing_yet(dialect), dialect.headers)
        run_id = turn.handle.execution_id
        view, earlier = TurnView(run_id, self._may_answer), partial(self._messages, dialect, run_id)
        showing = Showing(dialect, turn, view, earlier, page_is_known=is_new)
        return _event_stream(showing.body(reports_failure=reports_failure), dialect.headers)

    async def _latest(self) -> StoredTurn | None:
        turns = await stored_turns(self._chat, last=1, deps=self._options.get("deps"))
        return next(iter(turns), None)

    async def _messages(self, dialect: Dialect, before: str | None) -> list[Json]:
        messages: list[Json] = []
        for turn in await stored_turns(self._chat):
            if (run_id := turn.handle.execution_id) == before:
                break
            view = TurnView(run_id, self._may_answer)
            if (await turn.handle.status()).is_complete:
                await fill(view, turn, lambda: None)
            messages += dialect.messages(run_id, prompt_of(turn), view.parts)
        return messages


def _check_unchanged(prompt: Prompt, turn: StoredTurn) -> None:
    if _codec.sendable(prompt.text) != turn.prompt:
        raise RefusedError(409, "A message cannot be changed once it is sent. Send a new one.")


async def _retry(handle: AgentHandle[Any]) -> None:
    """A turn that a person cancelled stays so, and one that cannot go on is shown as it is."""
    if (await handle.status()).status in (Status.FAILED, Status.TIMED_OUT):
        with contextlib.suppress(UnsupportedError):
            await handle.retry()


async def _nothing_yet(dialect: Dialect) -> AsyncIterator[bytes]:
    yield frames([*dialect.begin(None), *dialect.restate([], []), *dialect.finish(None)])


async def _or_refusal(serving: Awaitable[Response]) -> Response:
    try:
        return await serving
    except RefusedError as refusal:
        return _plain(refusal.status, str(refusal))
    except DefinitionError as error:
        return _plain(422, str(error))
    except AgentError as error:  # its message may name the store
        logger.warning("cannot serve a page: %s", error)
        return _plain(503, UNAVAILABLE)


def _plain(status: int, text: str = "") -> Response:
    async def body() -> AsyncIterator[bytes]:
        if text:
            yield text.encode(errors="replace")

    headers = {"Content-Type": "text/plain; charset=utf-8", "X-Content-Type-Options": "nosniff"}
    return Response(body(), status, headers)


def _event_stream(body: AsyncIterator[bytes], headers: dict[str, str]) -> Response:
    unbuffered = {"Cache-Control": "no-store", "X-Accel-Buffering": "no"}
    return Response(body, 200, {"Content-Type": "text/event-stream"} | unbuffered | headers)
