"""Which member a model, a function or a person means."""

import re
from collections.abc import Sequence

DONE = "DONE"


def members_named(answer: str, members: Sequence[str]) -> list[str]:
    """Those that `answer` points to: by a whole name, or else by words that one name alone has."""
    if answer.strip() in members:
        return [answer.strip()]
    said = _words(answer)
    spelled = {name: f" {' '.join(_words(name))} " for name in members}
    whole = [name for name in members if spelled[name] in f" {' '.join(said)} "]
    if whole:  # `math_tutor` also spells `math`
        others = {name: [spelled[each] for each in whole if each != name] for name in whole}
        return [name for name in whole if not any(spelled[name] in each for each in others[name])]
    holders = ([name for name in members if word in _words(name)] for word in said)
    return list(dict.fromkeys(found[0] for found in holders if len(found) == 1))


def _words(text: str) -> list[str]:
    return re.findall(r"[a-z0-9]+", re.sub(r"(?<=[a-z])(?=[A-Z])", " ", text).lower())
