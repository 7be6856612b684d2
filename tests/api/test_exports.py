"""What is exported stays exported: programs rely on it. Add to these lists; remove nothing."""

import importlib
import subprocess
import sys

import pytest

EXPORTS = {
    "agentkit_client": """
        Agent AgentAPIError AgentAuthError AgentBusyError AgentClient AgentConnectionError
        AgentError AgentHandle AgentNotFoundError AgentPausedError AgentRequest AgentResult
        AgentRunError AgentRuntime AgentTimeoutError CallbackContext Callbacks CliConfig
        CodeExecutionConfig CompileResponse DefinitionError DeploymentInfo DoneEvent ErrorEvent
        Event GapEvent Generate Guardrail GuardrailEvent GuardrailResult HandoffEvent HttpOptions
        LLMGuardrail Limits MaxMessageTermination Message MessageTooLargeError ModelUsage
        NotWaitingError
        OnCondition OnTextMention OnToolResult Op Outcome OutputError Pause Plan PlannerDocument Ref
        RegexGuardrail RespondBody RunStatus RuntimeClosedError SSEUnavailableError Secret
        ServerTool StartOptions Status Step StopMessageTermination Strategy Termination TextEvent
        TextMentionTermination ThinkingEvent TokenUsage TokenUsageTermination Tool ToolCall
        ToolCallEvent ToolContext ToolResultEvent Turn UnsupportedError WaitingEvent audio_tool
        guardrail http_tool human_tool image_tool index_tool mcp_tools message_tool openapi_tools
        pdf_tool search_tool tool
        RunFilter RunSummary Schedule
        DeltaEvent Health ServerProfile AgentVersion Budget Conversation
        Approve Decision DecisionEvent Deny
        ApprovalRule Callback Check OnPause TokenCallback ToolOptions mcp_server
        File ModelError ProgressEvent ShortenedEvent ThoughtEvent
    """,
    "agentkit_client.models": """
        Anthropic Call Fallback File Model ModelContext ModelMessage OpenAI OpenAIChat Reply Request
        Retries Settings SystemMessage ToolResult ToolSchema UserMessage
    """,
    "agentkit_client.agentkit": """
        AgentKitRuntime HostLimits Invocation InvokeOptions Session Sessions create_app run_host
    """,
    "agentkit_client.cli": "main",
    "agentkit_client.frameworks": """
        FrameworkAgent Passthrough RawConfig RegisteredSkill load_skill
    """,
    "agentkit_client.sync": """
        AgentClient AgentHandle AgentKitRuntime AgentRuntime Conversation Sessions mcp_server
    """,
    "agentkit_client.testing": """
        LocalConductor ModelRequest ScriptedModel ServerStartError StubServer call fail
        faults raw_call reply say skip_time
    """,
    "agentkit_client.testing.faults": "Fault cut delay lost_reply mute reset status",
    "agentkit_client.ui": "AgUi FrontEnd Response VercelUi",
    "agentkit_client.wire": """
        AgentConfig AgentRequest AgentStatusResponse AgentSummary CompileResponse ExecutionPage
        ExecutionRecord ExecutionSummary FullExecution GuardrailConfig PendingCall PendingTool
        PlanInspection RespondBody ServerEvent StartResponse TaskRecord ToolConfig UsageRecord
    """,
}


@pytest.mark.parametrize("name", EXPORTS)
def test_exports(name):
    module = importlib.import_module(name)
    assert sorted(module.__all__) == sorted(EXPORTS[name].split())
    assert [each for each in module.__all__ if not hasattr(module, each)] == []


def test_importing_the_package_loads_no_extra():
    code = "import sys, agentkit_client; print(*sys.modules)"
    loaded = set(subprocess.check_output([sys.executable, "-c", code], text=True).split())
    unwanted = {
        "aiohttp.web",
        "mcp",
        "opentelemetry",
        "pydantic",
        "pytest",
        "rich",
        "typer",
        "yaml",
    }
    assert ("aiohttp" in loaded, loaded & unwanted) == (True, set())
