"""A skill's files, wherever they are kept."""

import contextlib
import io
import tempfile
import zipfile
from collections.abc import AsyncIterator, Iterator
from contextlib import AbstractAsyncContextManager
from pathlib import Path
from typing import TypeAlias

import anyio.to_thread

from agentkit_client.errors import DefinitionError

_CLUTTER = {"__pycache__", "__MACOSX", "node_modules", "venv", "Thumbs.db", "desktop.ini"}


class Folder:
    """A folder on this machine, without hidden files and links that lead out of it."""

    def __init__(self, root: Path) -> None:
        self.label = str(root)
        self._root = root.resolve()
        if not self._root.is_dir():
            raise DefinitionError(f"there is no skill folder at {self.label}")
        self.paths = sorted(self._walk(self._root))

    def read(self, path: str) -> bytes:
        if not self._is_inside(file := self._root / path):  # it may have become a link since
            raise PermissionError(f"{path} is outside the skill")
        return file.read_bytes()

    def on_disk(self) -> AbstractAsyncContextManager[Path]:
        return contextlib.nullcontext(self._root)

    def _walk(self, folder: Path) -> Iterator[str]:
        for path in folder.iterdir():
            if _is_clutter(path.name) or not self._is_inside(path):
                continue
            if path.is_file():
                yield path.relative_to(self._root).as_posix()
            elif path.is_dir() and not path.is_symlink():
                yield from self._walk(path)

    def _is_inside(self, path: Path) -> bool:
        return path.resolve().is_relative_to(self._root)


class Package:
    """A zip from the server's registry. It touches the disk only while a script runs."""

    def __init__(self, content: bytes, label: str) -> None:
        self.label = label
        self._zip = zipfile.ZipFile(io.BytesIO(content))
        self._entries = {
            entry.filename.removeprefix("./"): entry
            for entry in self._zip.infolist()
            if not entry.is_dir()
        }
        self.paths = sorted(p for p in self._entries if not any(map(_is_clutter, p.split("/"))))

    def read(self, path: str) -> bytes:
        return self._zip.read(self._entries[path])

    @contextlib.asynccontextmanager
    async def on_disk(self) -> AsyncIterator[Path]:
        with tempfile.TemporaryDirectory() as folder:
            await anyio.to_thread.run_sync(self._zip.extractall, folder)
            yield Path(folder)


# Each has relative POSIX `paths`, a `label` for errors, and a folder for a script to run in.
Files: TypeAlias = Folder | Package


def _is_clutter(name: str) -> bool:
    return name.startswith(".") or name in _CLUTTER
