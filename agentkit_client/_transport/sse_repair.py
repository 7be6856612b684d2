"""Repairs the stream of a server that pastes text after `data: `, newlines and all.

AgentKit's simple app does that with each string that its handler yields. By the standard, what
follows such a newline is an unknown field, and is dropped.
"""

import re

_FIELDS = ("data:", "event:", "id:", "retry:", ":")
_JSON_EVENT = re.compile(r'data: ?\{".*\}\r?')


class PastedText:
    """Rewrites stray lines as data. A line of text that reads as a field still counts as one."""

    def __init__(self) -> None:
        self._is_inside_event = False
        self._has_data = False
        self._after_text = False

    def repair(self, lines: str) -> str:
        return "".join(map(self._repair_line, lines.split("\n")[:-1]))

    def _repair_line(self, line: str) -> str:
        if line in ("", "\r"):
            is_spare = not self._is_inside_event
            self._is_inside_event = self._has_data = False
            # Two empty lines of data make one newline.
            return "data:\ndata:\n\n" if is_spare and self._after_text else "\n"
        self._is_inside_event = True
        if line.startswith("data:"):
            self._has_data, self._after_text = True, not _JSON_EVENT.fullmatch(line)
        if line.startswith(_FIELDS) or not self._after_text:
            return f"{line}\n"
        # Without data before it, the blank line that seemed to end the last event was text too.
        paragraph_break = "" if self._has_data else "data:\ndata:\n"
        self._has_data = True
        return f"{paragraph_break}data: {line}\n"
