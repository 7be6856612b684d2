"""What a docstring says about a tool, and about each of its parameters."""

import functools
import re
from typing import NamedTuple

import docstring_parser

_NUMPY_HEADING = r"^\w[\w ]*\n-{3,}[ ]*$"
# A NumPy section, or else one line with those that are indented under it.
_BLOCK = re.compile(
    rf"{_NUMPY_HEADING}.*?(?={_NUMPY_HEADING}|\Z)|^.+?(?=^\S|\Z)", re.MULTILINE | re.DOTALL
)


class Docstring(NamedTuple):
    description: str
    parameters: dict[str, str]


@functools.lru_cache  # a plain function becomes a new tool in every agent that lists it
def read(text: str, parameters: frozenset[str]) -> Docstring:
    """Takes the descriptions of `parameters` out of a Google, NumPy or Sphinx docstring.

    The parser drops what it does not know, such as a `Note:`. So it is asked about one block at
    a time, and a block that holds anything else stays in the description as it was written.
    """
    kept: list[str] = []
    described: dict[str, str] = {}
    for block in _BLOCK.findall(text):
        parsed = docstring_parser.parse(f"\n{block}")
        entries = {
            name.strip(): " ".join((entry.description or "").split())
            for entry in parsed.params
            if entry.args[0] != "attribute"
            for name in entry.arg_name.split(",")
        }
        described |= {name: said for name, said in entries.items() if said and name in parameters}
        is_all_taken = len(parsed.meta) == len(parsed.params) and entries.keys() <= parameters
        if not ((entries and is_all_taken) or block.startswith(":type ")):
            kept.append(block)
        elif block.endswith("\n\n") and kept:
            kept[-1] = kept[-1].rstrip("\n") + "\n\n"
    return Docstring("".join(kept).strip(), described)
