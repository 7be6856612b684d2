"""The one ADK agent that every server of the contract suite serves."""

import os

from google.adk.agents import Agent
from google.adk.models.lite_llm import LiteLlm
from google.adk.tools import FunctionTool, ToolContext


def add(first: int, second: int) -> int:
    """Add two numbers."""
    return first + second


def pay(amount: int, tool_context: ToolContext) -> str:
    """Pay an amount."""
    tool_context.state["paid"] = tool_context.state.get("paid", 0) + amount
    return f"paid {amount}"


def peek(key: str, tool_context: ToolContext) -> str:
    """Read the session's state."""
    return str(tool_context.state.get(key))


def measure() -> dict:
    """Give a number that JSON has no word for."""
    return {"ratio": float("nan")}


async def keep_a_copy(callback_context, llm_response):
    """Attaches an artifact to the model's answer, if the prompt is `file this`."""
    if callback_context.user_content.parts[0].text == "file this" and not llm_response.partial:
        await callback_context.save_artifact("answer.txt", llm_response.content.parts[0])


def explode() -> str:
    """Fail."""
    raise ValueError('a "s3cret"\nover two lines')


root_agent = Agent(
    name="demo",
    model=LiteLlm("openai/scripted", api_base=os.environ["MODEL_URL"], api_key="unused"),
    tools=[add, FunctionTool(pay, require_confirmation=True), peek, measure, explode],
    after_model_callback=keep_a_copy,
)
