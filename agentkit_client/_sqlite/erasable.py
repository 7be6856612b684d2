"""Storing users' text so that deleting it leaves no copy in the file.

`secure_delete` wipes a row where it is, but not where it was before SQLite rebalanced the table.
What spills into overflow pages never moves, and those pages are wiped whole. So a text is the last
column of its row, behind enough padding that all of it spills. The sizes are those of
https://www.sqlite.org/fileformat2.html#b_tree_pages.
"""

PAGE_BYTES = 1024  # small, since every text takes whole pages

_KEPT_IN_ROW = (PAGE_BYTES - 12) * 32 // 255 - 23
_SPILLED_PER_PAGE = PAGE_BYTES - 4
_MARK = b"\1"


def padded(text: bytes) -> bytes:
    spilled = _MARK + text
    return bytes(_KEPT_IN_ROW + -len(spilled) % _SPILLED_PER_PAGE) + spilled


def unpadded(stored: bytes) -> bytes:
    return stored.partition(_MARK)[2]
