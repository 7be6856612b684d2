"""A guardrail on the prompt, and two on the answer."""

import asyncio
import os

from agentkit_client import Agent, AgentRuntime, GuardrailResult, RegexGuardrail, guardrail

MODEL = os.environ.get("AGENT_MODEL", "openai/gpt-4o-mini")

no_cards = RegexGuardrail(
    r"\b\d{16}\b", name="no_cards", position="input", message="it holds a card number"
)
no_addresses = RegexGuardrail(r"\S+@\S+", name="no_addresses", on_fail="fix")


@guardrail(on_fail="retry")
def is_brief(answer: str) -> GuardrailResult:
    return GuardrailResult(len(answer.split()) <= 30, "use 30 words or fewer")


helpdesk = Agent(
    name="helpdesk",
    model=MODEL,
    instructions="Answer questions about accounts.",
    guardrails=[no_cards, no_addresses, is_brief],
)


async def main() -> None:
    async with AgentRuntime() as runtime:
        for prompt in ("How do I reach you?", "Is 4111111111111111 my card?"):
            result = await runtime.run(helpdesk, prompt, check=False)
            print(result.text if result.ok else result.reason)


if __name__ == "__main__":
    asyncio.run(main())
