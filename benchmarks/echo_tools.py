"""Tools at module level, since the official SDK's worker processes import theirs by name."""


def _define(name):
    def echo(text: str) -> str:
        """Return the text."""
        return text

    echo.__name__ = echo.__qualname__ = name
    globals()[name] = echo
    return echo


TOOLS = [_define(f"echo_{number}") for number in range(50)]


def read_page(number: int) -> str:
    """Read one page of the report."""
    return f"Page {number}. " + "Revenue rose by a tenth. " * 80
