"""Rewrites `expected/` from today's code. Read the diff before you commit it."""

from tests.server_loop.golden.outputs import EXPECTED, OUTPUTS, text_of

for file_name in OUTPUTS:
    (EXPECTED / file_name).write_text(text_of(file_name), "utf-8")
