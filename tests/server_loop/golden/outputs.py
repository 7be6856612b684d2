"""What today's code makes of each case, as text that reads well in a diff."""

from functools import partial
from pathlib import Path

import msgspec

from agentkit_client import ServerProfile
from agentkit_client._server_loop.compiler.compiler import compile_agent
from agentkit_client._server_loop.record.events import recorded_events
from agentkit_client._server_loop.record.execution import Execution
from agentkit_client._server_loop.record.result import build_result
from tests.server_loop.golden.cases import DEFINITIONS, FAULTLESS, RUNS

CAPTURED = Path(__file__).with_name("captured")
EXPECTED = Path(__file__).with_name("expected")


def line(value):
    return msgspec.json.encode(value, order="sorted").decode()


def requests():
    for name, agent in DEFINITIONS.items():
        usual = list(_blueprint(compile_agent(agent, ServerProfile())))
        faultless = list(_blueprint(compile_agent(agent, FAULTLESS)))
        yield from (f"# {name}", *usual)
        if faultless != usual:
            yield from (f"# {name}, for a server without faults", *faultless)


def _blueprint(blueprint):
    yield f"workers: {' '.join(sorted(blueprint.workers)) or None}"
    yield from _agent(msgspec.to_builtins(blueprint.request.agent_config), "")


def _agent(config, indent):
    yield indent + line({key: value for key, value in config.items() if key != "agents"})
    for member in config.get("agents", ()):
        yield from _agent(member, f"{indent}  ")


def reading(name):
    root = msgspec.json.decode((CAPTURED / f"{name}.record.json").read_bytes(), type=Execution)
    result = build_result(root)
    for field in ("ok", "text", "finish_reason", "reason", "sub_results", "token_usage"):
        yield f"{field} {line(getattr(result, field))}"
    for field in ("model_usage", "tool_calls", "messages"):
        yield from (f"{field} {line(each)}" for each in getattr(result, field))
    yield from (f"event {line(event)}" for _, event in recorded_events(root))


OUTPUTS = {
    "requests.txt": requests,
    **{f"{name}.record.txt": partial(reading, name) for name in RUNS},
}


def text_of(file_name):
    return "".join(f"{each}\n" for each in OUTPUTS[file_name]())
