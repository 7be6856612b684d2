import os
import sys

import anyio

from agentkit_client import (
    Callbacks,
    CliConfig,
    CodeExecutionConfig,
    RegexGuardrail,
    Status,
    Tool,
    ToolContext,
    tool,
)
from agentkit_client.testing import ScriptedModel, call, say
from tests.support.tools import Gate, collect, recorder


def using(suffix, *arguments):
    """A step that calls the tool whose name ends in `suffix`, once with each set of arguments."""

    def step(request):
        (name,) = (name for name in request.tools if name.endswith(suffix))
        return [call(name, **each) for each in arguments]

    return step


async def test_callbacks_are_told_of_each_step(runtime, make_agent):
    told = []

    def note(context):
        assert (context.agent_name, context.prompt) == (agent.name, "go")
        calls = [(each.args, each.result) for each in context.tool_calls]
        told.append((context.position, context.text, calls))

    moments = ("before", "after")
    every = {f"{when}_{what}": note for when in moments for what in ("agent", "model", "tool")}
    agent = make_agent(
        call("refund", order_id="1"),
        say("Done"),
        tools=recorder()[0],
        callbacks=Callbacks(**every),
        guardrails=RegexGuardrail("secret", position="input"),
    )
    events = await collect(runtime.stream(agent, "go"))
    asked = {"order_id": "1"}
    assert told == [
        ("before_agent", "", []),
        ("before_model", "", []),
        ("after_model", "", [(asked, None)]),
        ("before_tool", "", [(asked, None)]),
        ("after_tool", "", [(asked, "done 1")]),
        ("before_model", "", []),
        ("after_model", "Done", []),
        ("after_agent", "Done", [(asked, "done 1")]),
    ]
    assert [event.name for event in events if event.type == "tool_call"] == ["refund"]


async def test_instructions_from_a_function_stay_text(runtime, make_agent, sent):
    async def instruct(prompt):
        return f"Answer {prompt} from ${{SERVER_ONLY}}"

    agent = make_agent(say("Hi"), instructions=instruct)
    await runtime.run(agent, "Ann")
    assert sent(agent)[0].instructions == "Answer Ann from ${SERVER_ONLY}"


async def test_model_settings_reach_the_provider_at_base_url(runtime, make_agent):
    async with ScriptedModel([say("From elsewhere")]) as elsewhere:
        agent = make_agent(base_url=elsewhere.url, max_tokens=99, temperature=0.5)
        assert (await runtime.run(agent, "go")).text == "From elsewhere"
        await runtime.run(agent.replace(model="openai/o3", reasoning_effort="low"), "go")
    plain, reasoning = (request.body for request in elsewhere.requests)
    assert plain["max_output_tokens"] == 99
    assert plain["temperature"] == 0.5
    assert reasoning["reasoning"]["effort"] == "low"


async def test_metadata_is_stored(runtime, make_agent):
    agent = make_agent(tools=recorder()[0], metadata={"owner": ["billing"]})
    assert (await runtime.plan(agent)).workflow_def["metadata"] == {"owner": ["billing"]}


async def test_the_timeout_of_a_bare_agent_is_enforced(runtime, make_agent):
    gate = Gate()
    agent = make_agent(gate.step(say("Late")), timeout=1)
    try:
        result = await runtime.run(agent, "go", check=False)
    finally:
        gate.open()
    assert (result.status, result.text) == (Status.TIMED_OUT, "")


async def test_a_teams_credentials_reach_its_members_tools(runtime, make_agent, make_team):
    def team_token(context: ToolContext):
        return dict(context.credentials)

    member = make_agent(call("team_token"), say("Done"), tools=team_token)
    result = await runtime.run(make_team("sequential", member, credentials="TEST_TOKEN"), "go")
    assert result.tool_calls[0].result == {"TEST_TOKEN": "s3cret-token"}


async def test_a_tool_that_times_out_is_an_error_for_the_model(runtime, make_agent, sent):
    @tool(timeout=0.01, stateful=True)
    async def stuck():
        await anyio.sleep_forever()

    agent = make_agent(call("stuck"), say("Gave up"), tools=stuck)
    assert (await runtime.run(agent, "go")).text == "Gave up"
    assert "no result after 0.01 s" in sent(agent)[1].tool_results[0]


async def test_a_tool_from_a_schema_gets_a_dict(runtime, make_agent, sent):
    fields = {"method": {"type": "string"}, "body": {"type": ["string", "null"]}}
    schema = {"type": "object", "properties": fields, "required": ["method"]}
    send = Tool.from_schema(
        lambda arguments, context: [arguments, context.state],
        schema,
        name="send",
        with_context=True,
    )
    calls = [call("send", method="PUT", body="a=1"), call("send")]
    agent = make_agent(calls, say("Sent"), tools=tool(send, description="Sends."))
    good, bad = (await runtime.run(agent, "go", context={"n": 1})).tool_calls
    assert good.result == [{"method": "PUT", "body": "a=1"}, {"n": 1}]
    assert "is missing" in bad.error
    assert sent(agent)[0].tools["send"]["description"] == "Sends."


async def test_code_runs_within_its_limits(runtime, make_agent, monkeypatch):
    monkeypatch.setenv("HOST_SECRET", "leaked")
    step = using(
        "_execute_code",
        {"code": "import os; print(os.getenv('HOST_SECRET'), os.getenv('TEST_TOKEN')); exit(3)"},
        {"code": "print('x' * 1_000_000)", "language": "Python"},
        {"code": "echo hi", "language": "bash"},
    )
    config = CodeExecutionConfig(max_output_bytes=20)
    agent = make_agent(step, say("Done"), code_execution=config, credentials=["TEST_TOKEN"])
    plain, long, other = (await runtime.run(agent, "go")).tool_calls
    assert (plain.result["output"], plain.result["exit_code"]) == ("None s3cret-token\n", 3)
    assert (long.result["output"], long.result["truncated"]) == ("x" * 20, True)
    assert other.error == "PermissionError: the allowed languages are python"


async def test_only_listed_commands_run_and_no_shell_reads_them(runtime, make_agent, tmp_path):
    step = using(
        "_run_command",
        {"command": "echo a; touch b", "args": ["$(touch c)"]},
        {"command": "touch", "args": ["d"]},
        {"command": "./echo"},
        {"command": "pwd"},
    )
    agent = make_agent(
        step, say("Done"), cli_config=CliConfig(["echo", "pwd"], working_dir=tmp_path)
    )
    echo, touch, lookalike, pwd = (await runtime.run(agent, "go")).tool_calls
    assert echo.result["output"] == "a; touch b $(touch c)\n"
    assert touch.error == lookalike.error == "PermissionError: the allowed commands are echo, pwd"
    assert (pwd.result["output"], list(tmp_path.glob("?"))) == (f"{tmp_path}\n", [])


async def test_a_shell_that_runs_too_long_is_killed_with_its_children(
    runtime, make_agent, tmp_path
):
    os.mkfifo(pipe := tmp_path / "pipe")
    reader = os.open(pipe, os.O_RDONLY | os.O_NONBLOCK)
    waiter = f"{sys.executable} -c 'import signal; signal.pause()'"
    step = using("_run_command", {"command": f"echo hi | tr a-z A-Z; {waiter} > pipe & wait"})
    config = CliConfig(allow_shell=True, timeout=2, working_dir=tmp_path)
    (shell,) = (
        await runtime.run(make_agent(step, say("Done"), cli_config=config), "go")
    ).tool_calls
    assert (shell.result["output"], shell.result["timed_out"]) == ("HI\n", True)
    assert os.read(reader, 1) == b""  # with a writer still alive, this would raise
    os.close(reader)
