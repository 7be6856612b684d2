"""All that the command line writes: results to standard output, progress to standard error.

Everything passes through `harmless`, and Rich is only ever given `Text`, so nothing that a model,
a tool or a server says can become markup or a control code.
"""

import logging
import re
import sys

import msgspec
from rich.console import Console
from rich.text import Text

# Controls other than tab and newline, and the marks that reorder or break the text around them.
_UNSAFE = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069]")

Part = str | tuple[str, str]  # text, or text and its style

# Bound now, because users' code runs with `sys.stdout` pointing at standard error.
_stdout = sys.stdout
_results = Console(file=_stdout, soft_wrap=True)
_progress = Console(stderr=True, soft_wrap=True)


def harmless(text: str) -> str:
    """`text` with each control character spelled out as JSON would spell it."""
    return _UNSAFE.sub(lambda found: f"\\u{ord(found[0]):04x}", text.replace("\r\n", "\n"))


def line(*parts: Part) -> Text:
    """Styled text. Lines after the first are indented, so that none can pass for one of ours."""
    styled = [(part, "") if isinstance(part, str) else part for part in parts]
    return Text.assemble(
        *((harmless(text).replace("\n", "\n    "), style) for text, style in styled)
    )


def as_json(value: object) -> str:
    """`value` on one line, spaced for reading."""
    return harmless(msgspec.json.format(msgspec.json.encode(value), indent=0).decode())


def results_reach_a_terminal() -> bool:
    return _stdout.isatty()


def write(text: str, end: str = "\n") -> None:
    """A result that is plain text. Rich would expand its tabs."""
    print(harmless(text), end=end, file=_stdout, flush=True)


def write_json(value: object) -> None:
    """A result as one line of JSON, in UTF-8 whatever the locale."""
    _stdout.buffer.write(as_json(value).encode() + b"\n")
    _stdout.buffer.flush()


def show(*results: Text) -> None:
    for result in results:
        _results.print(result)


def report(json: bool, value: object, *drawn: Text) -> None:
    """A result: `value` for a script, or else as it is `drawn` for a person."""
    if json:
        write_json(value)
    else:
        show(*drawn)


def tell(*lines: Text, end: str = "\n") -> None:
    for text in lines:
        _progress.print(text, end=end)


def note(remark: str) -> None:
    tell(line((remark, "dim")))


def tell_error(message: str) -> None:
    tell(line(("error: ", "bold red"), message))


class LogLines(logging.Handler):
    """Shows the SDK's warnings, such as a tool that nobody serves, without their tracebacks."""

    def emit(self, record: logging.LogRecord) -> None:
        cause = f": {record.exc_info[1]!r}" if record.exc_info else ""
        tell(line(("warning: ", "yellow"), record.getMessage(), cause))
