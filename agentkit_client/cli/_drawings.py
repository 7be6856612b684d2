"""An outline as a tree or as a Mermaid flowchart. No I/O."""

import re
from collections.abc import Iterator

from rich.tree import Tree

from agentkit_client.cli._outline import Node
from agentkit_client.cli._output import line

# Anything else could close a label, or be read as HTML or Markdown.
_NOT_PLAIN = re.compile(r"[^A-Za-z0-9 ,./_-]|(?<![A-Za-z0-9])_|_(?![A-Za-z0-9])")


def tree(node: Node) -> Tree:
    role = "" if node.role == "agent" else f"{node.role} "
    name = (node.name, "cyan" if node.role == "tool" else "bold")
    details = _details(node)
    if node.hands_off_to:
        details.append(f"hands off to {', '.join(node.hands_off_to)}")
    notes = f"  {' · '.join(details)}" if details else ""
    drawn = Tree(line((role, "dim"), name, (notes, "dim")), guide_style="dim")
    drawn.children = [tree(child) for child in node.children]
    return drawn


def flowchart(root: Node) -> str:
    return "\n    ".join(["flowchart TD", *_statements(root, "n")])


def _details(node: Node) -> list[str]:
    approval = "needs approval" if node.approval_required else None
    guardrails = f"guarded by {', '.join(node.guardrails)}" if node.guardrails else None
    return list(filter(None, [node.strategy, node.model, approval, guardrails]))


def _statements(node: Node, key: str) -> Iterator[str]:
    """Keys come from the position: a name may occur twice, or be a keyword such as `end`."""
    label = "<br>".join(map(_escaped, [node.name, *_details(node)]))
    yield f'{key}(["{label}"])' if node.role == "tool" else f'{key}["{label}"]'
    keyed = [(f"{key}_{index}", child) for index, child in enumerate(node.children)]
    members = {child.name: child_key for child_key, child in keyed if child.role == "agent"}
    previous = key
    for child_key, child in keyed:
        yield from _statements(child, child_key)
        if child.role != "agent":
            yield f"{key} -.->|{child.role}| {child_key}"
        elif node.strategy == "sequential" and previous != key:
            yield f"{previous} -->|then| {child_key}"
        else:
            yield f"{key} --> {child_key}"
        if child.role == "agent":
            previous = child_key
    for source_key, source in [(key, node), *keyed]:
        targets = [members[name] for name in source.hands_off_to if name in members]
        yield from (f"{source_key} -.->|hands off| {target}" for target in targets)


def _escaped(text: str) -> str:
    return _NOT_PLAIN.sub(lambda found: f"#{ord(found[0])};", text)
