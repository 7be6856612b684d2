from typing import Literal

import msgspec
import pytest

from agentkit_client._answer import find_answer


class City(msgspec.Struct):
    name: str
    near: "City | None" = None


OSLO = '{"name": "Oslo"}'


@pytest.mark.parametrize(
    "reply",
    [
        {"name": "Oslo"},
        f"\ufeff {OSLO}\r\n",
        f"```JSON\n{OSLO}\n```",
        f"Here it is:\n```json\n{OSLO}\n```\nAnything else?",
        f'Sure [1], the "city" is {OSLO}, as {{name}} says [see the map.',
        f'<think>Perhaps {{"name": "Bergen"}}, or {{"na</think>\n{OSLO}',
        f'Perhaps {{"name": "Bergen"}}, or {{"name": </think>{OSLO}',
        f'In the form {{"name": ...}} and not {{"size": 3}}: {OSLO}',
        f"{OSLO}\nOnce more: {OSLO}",
    ],
)
def test_the_object_is_found(reply):
    assert find_answer(reply, City) == {"name": "Oslo"}


@pytest.mark.parametrize(
    ("reply", "output_type", "expected"),
    [
        ('So: {"name": "a } \\" </think>"}', City, {"name": 'a } " </think>'}),
        (f'So: {{"name": "A", "near": {OSLO}}}', City, {"name": "A", "near": {"name": "Oslo"}}),
        (f"They are [{OSLO}].", list[City], [{"name": "Oslo"}]),
        ('They are [1, 2, "x"].', list[int | str], [1, 2, "x"]),
        ("None: [].", list[int], []),
        ("[7]", list[int], [7]),
        ("The list: [7].", list[int], [7]),
        ("Here it is\n[7]\nAnything else?", list[int], [7]),
        ("It is `[7]` now.", list[int], [7]),
        ("```json [7]```", list[int], [7]),
        ('{"a": [[7]]}', dict[str, list[list[int]]], {"a": [[7]]}),
        ("<think>6 * 7</think>\n```\n42\n```", int, 42),
        ("<thinking>no?</thinking> yes\n", Literal["yes", "no"], "yes"),
        ("2", Literal["1", "2"], "2"),
        ("No city is named in [1].", City | str, "No city is named in [1]."),
        (f"It is {OSLO}.", City | str, {"name": "Oslo"}),
    ],
)
def test_other_shapes_are_found(reply, output_type, expected):
    assert find_answer(reply, output_type) == expected


@pytest.mark.parametrize(
    ("reply", "message"),
    [
        (f'Either {OSLO} or {{"name": "Bergen"}}', "2 different values that fit"),
        (f'So: {{"name": "A", "near": {OSLO}', "ends in the middle"),
        (f'Like {OSLO}: {{"name": "Ber', "ends in the middle"),
        (f"So: {{name: 'A', near: {OSLO}}}", "Expected `object`"),
        (f"<think>Perhaps {OSLO}", "Expected `object`"),
        ('See [1]: {"name": 5}', r"Expected `str`, got `int` - at `\$.name`"),
        ("", "Expected `object`"),
    ],
)
def test_no_guess_is_made(reply, message):
    with pytest.raises(msgspec.ValidationError, match=message):
        find_answer(reply, City)


@pytest.mark.parametrize(
    "reply", ["I found no figures [1].", "See rows[0]", "None\n[1] Smith, 2020", "- [ ] count them"]
)
def test_a_mark_in_a_sentence_is_not_taken_for_a_list(reply):
    with pytest.raises(msgspec.ValidationError, match="Expected `array`, got `str`"):
        find_answer(reply, list[int])
    assert find_answer(reply, list[int] | str) == reply
