"""The blocking classes follow the async ones by themselves; their types and twins do not."""

import ast
import importlib
import inspect

from tests.sync import stub


def definitions(text):
    kinds = ast.ClassDef | ast.FunctionDef
    return [ast.unparse(node) for node in ast.parse(text).body if isinstance(node, kinds)]


def test_the_type_stub_is_current():
    current = definitions(stub.PATH.read_text())
    assert current == definitions(stub.body()), "run: python -m tests.sync.stub"


def test_nothing_that_must_be_awaited_is_left_without_a_twin():
    tree = ast.parse(stub.PATH.read_text())
    imported = [
        getattr(importlib.import_module(node.module), alias.name)
        for node in tree.body
        if isinstance(node, ast.ImportFrom) and node.module.startswith("agentkit_client")
        for alias in node.names
    ]
    assert len(imported) > 10
    assert [
        each for each in imported if inspect.getmembers(each, inspect.iscoroutinefunction)
    ] == []
    assert "Async" not in stub.PATH.read_text()
