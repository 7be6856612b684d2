"""A connection to the file, which also tells the file's time."""

import sqlite3
import time
from collections import defaultdict
from pathlib import Path

SKIPPED: defaultdict[Path, float] = defaultdict(float)  # by tests, in this process


def now_on(path: Path) -> float:
    return time.time() + SKIPPED.get(path, 0.0)


class Connection(sqlite3.Connection):
    path: Path

    def now(self) -> float:
        return now_on(self.path)
