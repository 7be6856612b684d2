"""The small things that people look for."""

import importlib
import inspect
import pickle
import typing

import pytest

import agentkit_client as ak


@pytest.mark.parametrize("name", ["", ".agentkit", ".frameworks", ".sync", ".testing", ".wire"])
def test_exported_classes_go_by_public_names(name):
    module = importlib.import_module(f"agentkit_client{name}")
    classes = [each for each in map(vars(module).get, module.__all__) if inspect.isclass(each)]
    assert classes
    assert [each for each in classes if "._" in each.__module__] == []
    assert pickle.loads(pickle.dumps(classes)) == classes


def test_annotations_in_quotes_still_resolve():
    assert typing.get_type_hints(ak.Agent)["planner"] == ak.Agent[typing.Any] | None


def test_printing_shows_the_text_and_repr_hides_it():
    done = ak.AgentResult(execution_id="1", status=ak.Status.COMPLETED, text="secret")
    failed = ak.AgentResult(execution_id="1", status=ak.Status.FAILED, reason="secret")
    ids = {"id": "p", "execution_id": "1", "root_id": "1", "agent_name": "a"}
    pause = ak.Pause(**ids, kind="approval", tool_calls=[ak.ToolCall("pay", {"to": "secret"})])
    printed = {
        "secret": done,
        "[FAILED] secret": failed,
        "Any secret?": ak.Pause(**ids, kind="question", question="Any secret?"),
        "A secret": ak.TextEvent(execution_id="1", text="A secret"),
        "[thinking]": ak.ThinkingEvent(execution_id="1"),
        "[tool_call] pay(to='secret')": ak.ToolCallEvent(
            execution_id="1", name="pay", args={"to": "secret"}
        ),
        "[tool_result] pay: secret": ak.ToolResultEvent(
            execution_id="1", name="pay", result="secret"
        ),
        "[waiting] Approve pay(to='secret')?": ak.WaitingEvent(execution_id="1", pause=pause),
        "[error] secret": ak.ErrorEvent(execution_id="1", message="secret"),
        "[done] COMPLETED": ak.DoneEvent(execution_id="1", result=done),
    }
    assert list(map(str, printed.values())) == list(printed)
    assert "secret" not in repr(list(printed.values()))
