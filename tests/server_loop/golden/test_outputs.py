"""The compiler and the readers, against what a real server once gave."""

import pytest

from tests.server_loop.golden.outputs import EXPECTED, OUTPUTS, text_of


@pytest.mark.parametrize("file_name", OUTPUTS)
def test_nothing_has_changed(file_name):
    expected = (EXPECTED / file_name).read_text("utf-8").splitlines()
    advice = "if the change is meant, run: python -m tests.server_loop.golden"
    assert text_of(file_name).splitlines() == expected, advice
