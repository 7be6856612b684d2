"""The one tool that every contender has."""

from pydoc_data.topics import topics

_PROSE = "".join(topics.values()).encode("ascii", "ignore").decode()  # as compressible as real text


def page(number, size):
    start = number * size % (len(_PROSE) - size)
    return _PROSE[start : start + size]


async def read_page(number: int, size: int) -> str:
    """Read one page of the manual."""
    return page(number, size)
