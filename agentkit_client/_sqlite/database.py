"""The file, behind one thread that reads and one that writes, so the event loop never waits."""

import asyncio
import os
import sqlite3
import threading
import time
from collections import defaultdict, deque
from collections.abc import Callable, Coroutine, Iterator, Sequence
from concurrent.futures import Future
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from queue import SimpleQueue
from typing import Any, Concatenate, ParamSpec, TypeAlias, TypeVar

from agentkit_client._sqlite import location, schema
from agentkit_client.errors import DefinitionError, RuntimeClosedError

T = TypeVar("T")
P = ParamSpec("P")

_SETTINGS = (
    f"page_size = {schema.PAGE_BYTES}",
    "journal_mode = WAL",
    "fullfsync = ON",  # on macOS, a plain fsync leaves the data in the drive's cache
    "foreign_keys = ON",
    "secure_delete = ON",
    "journal_size_limit = 2000000",
)
_OPEN: dict[int, tuple[Path, int]] = {}  # each open file, with the id of the process that opened it
_SKIPPED: defaultdict[Path, float] = defaultdict(float)  # seconds, by tests in this process


class Connection(sqlite3.Connection):
    """What a job is given. It also tells the file's time, and which namespace the job is for."""

    path: Path
    namespace: str
    now: Callable[[], float]


Job: TypeAlias = Callable[[Connection], T]


@dataclass(frozen=True, slots=True)
class _Write:
    job: Job[Any]
    durable: bool
    urgent: bool
    outcome: Future[Any] = field(default_factory=Future)


class _JobThread:
    """Does jobs in turn, and starts with its first.

    An executor will not do: it takes no more work once the program's exit has begun, which is when
    a blocking runtime that nobody closed still has its last steps to store.
    """

    def __init__(self, name: str) -> None:
        self._jobs: SimpleQueue[tuple[Callable[[], Any], Future[Any]] | None] = SimpleQueue()
        self._thread = threading.Thread(target=self._work, name=name, daemon=True)

    def submit(self, job: Callable[[], T]) -> Future[T]:
        outcome: Future[T] = Future()
        self._jobs.put((job, outcome))
        if self._thread.ident is None:
            self._thread.start()
        return outcome

    def end(self) -> None:
        """It does the jobs that it has first."""
        self._jobs.put(None)

    def join(self) -> None:
        if self._thread.is_alive():
            self._thread.join()

    def _work(self) -> None:
        for job, outcome in iter(self._jobs.get, None):
            if outcome.set_running_or_notify_cancel():
                try:
                    outcome.set_result(job())
                except Exception as error:
                    outcome.set_exception(error)


class Database:
    """Each job sees one state of the file, and a write is applied whole or not at all.

    Writes that come during a commit share the next one, so many runs cost few syncs.

    Attributes:
        changed: Set after a commit that this process should hear of at once.
        polling: A connection for the thread that looks for changes.
        closing: What closing does after the last write, off the event loop.
    """

    def __init__(self, path: Path, namespace: str, patience: float) -> None:
        self.path = path
        self.namespace = namespace
        self.changed = threading.Event()
        self._patience = patience
        self._reader = _JobThread("agentkit_client reader")
        self._writer = _JobThread("agentkit_client writer")
        self._waiting: deque[_Write] = deque()
        self.closing = ExitStack()
        self._closed = False

    async def open(self) -> None:
        await self._on(self._writer, self._open)

    def now(self) -> float:
        return time.time() + _SKIPPED.get(self.path, 0.0)

    def skip(self, seconds: float) -> None:
        _SKIPPED[self.path] += seconds

    async def close(self) -> None:
        if not self._closed:
            self._closed = True
            closed = self._writer.submit(self._close)
            self._writer.end()
            await asyncio.shield(asyncio.wrap_future(closed))
            self._writer.join()

    async def read(self, job: Job[T]) -> T:
        return await self._on(self._reader, lambda: self._patiently(lambda: self._read(job)))

    async def write(self, job: Job[T], *, durable: bool = True, urgent: bool = True) -> T:
        """`job` may be run again after a rollback. Only a `durable` one outlasts a power cut."""
        self._check_open()
        write = _Write(job, durable, urgent)
        self._waiting.append(write)
        self._writer.submit(self._write_waiting)
        with self._explained():
            result: T = await asyncio.wrap_future(write.outcome)
        return result

    def as_read(
        self, job: Callable[Concatenate[Connection, P], T]
    ) -> Callable[P, Coroutine[Any, Any, T]]:
        """`job` as an async function of its other arguments."""
        return lambda *args, **kwargs: self.read(lambda db: job(db, *args, **kwargs))

    def as_write(
        self, job: Callable[Concatenate[Connection, P], T]
    ) -> Callable[P, Coroutine[Any, Any, T]]:
        """Like `as_read`. Each call is one durable transaction."""
        return lambda *args, **kwargs: self.write(lambda db: job(db, *args, **kwargs))

    async def empty_log(self) -> None:
        """Until this is done, the write-ahead log holds copies of what was deleted."""
        deadline = time.monotonic() + self._patience
        checkpoint = "PRAGMA wal_checkpoint(TRUNCATE)"
        while await self._on(self._writer, lambda: self._writing.execute(checkpoint).fetchone()[0]):
            if time.monotonic() > deadline:
                raise location.unusable(self.path, "another program's reading holds up a deletion")
            await asyncio.sleep(0.02)

    def _open(self) -> None:
        self.path = Path(os.path.realpath(self.path))  # all must agree on the names beside it
        self._note_opener()
        location.prepare(self.path)
        self._writing, self._reading, self.polling = (self._connect() for _ in range(3))
        self._patiently(self._set_up)

    def _note_opener(self) -> None:
        """In a fork, SQLite believes that it holds the parent's locks, and so takes none."""
        if any(path == self.path and pid != os.getpid() for path, pid in _OPEN.copy().values()):
            raise location.unusable(
                self.path,
                "this process was forked while its parent had the file open, so steps could be "
                "lost. Close the runtime before the fork, or use the start method 'spawn'",
            )
        _OPEN[id(self)] = self.path, os.getpid()
        self.closing.callback(_OPEN.pop, id(self), None)

    def _connect(self) -> Connection:
        db = sqlite3.connect(
            self.path,
            timeout=0.05,  # short, since SQLite asks for a lock ever more seldom as it waits
            isolation_level=None,
            check_same_thread=False,
            factory=Connection,
        )
        db.path, db.namespace, db.now = self.path, self.namespace, self.now
        self.closing.callback(db.close)
        return db

    def _set_up(self) -> None:
        is_blank = schema.is_blank(self._writing, self.path)
        for setting in _SETTINGS:
            self._writing.execute(f"PRAGMA {setting}")
        if is_blank:
            self._transact([lambda db: schema.lay_out(db, self.path)], durable=True)

    def _close(self) -> None:
        self._reader.end()
        self._reader.join()
        self.closing.close()

    def _read(self, job: Job[T]) -> T:
        with self._reading as db:
            db.execute("BEGIN")
            return job(db)

    def _write_waiting(self) -> None:
        writes = [self._waiting.popleft() for _ in range(len(self._waiting))]
        if wanted := [write for write in writes if write.outcome.set_running_or_notify_cancel()]:
            self._commit(wanted)

    def _commit(self, writes: Sequence[_Write]) -> None:
        jobs, durable = [write.job for write in writes], any(write.durable for write in writes)
        try:
            results = self._patiently(lambda: self._transact(jobs, durable=durable))
        except Exception as error:
            if len(writes) == 1 or location.code_of(error) == sqlite3.SQLITE_BUSY:
                for write in writes:
                    write.outcome.set_exception(error)
            else:  # one job's failure must not be another's
                self._commit(writes[: len(writes) // 2])
                self._commit(writes[len(writes) // 2 :])
            return
        for write, result in zip(writes, results, strict=True):
            write.outcome.set_result(result)
        if any(write.urgent for write in writes):
            self.changed.set()

    def _transact(self, jobs: Sequence[Job[Any]], *, durable: bool) -> list[Any]:
        with self._writing as db:
            db.execute(f"PRAGMA synchronous = {'FULL' if durable else 'NORMAL'}")
            db.execute("BEGIN IMMEDIATE")
            return [job(db) for job in jobs]

    def _patiently(self, attempt: Callable[[], T]) -> T:
        """Try again for as long as another connection has the lock."""
        deadline = time.monotonic() + self._patience
        while True:
            try:
                return attempt()
            except sqlite3.OperationalError as error:
                is_locked = location.code_of(error) == sqlite3.SQLITE_BUSY
                if not is_locked or self._closed or time.monotonic() > deadline:
                    raise
            time.sleep(0.001)

    async def _on(self, thread: _JobThread, work: Callable[[], T]) -> T:
        self._check_open()
        with self._explained():
            return await asyncio.wrap_future(thread.submit(work))

    def _check_open(self) -> None:
        if self._closed:
            raise RuntimeClosedError("the runtime is closed")

    @contextmanager
    def _explained(self) -> Iterator[None]:
        try:
            yield
        except (sqlite3.Error, OSError) as error:
            raise location.unusable(self.path, error) from error
        except (UnicodeEncodeError, OverflowError) as error:
            raise DefinitionError(f"a value cannot be stored in {self.path}: {error}") from error
