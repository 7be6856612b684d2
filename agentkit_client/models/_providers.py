"""What differs between providers and between families of models, as data."""

import os
import re
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Literal

from yarl import URL

from agentkit_client._transport.urls import parse_base_url
from agentkit_client.models._messages import Json, Settings

IMAGES = ("image/png", "image/jpeg", "image/gif", "image/webp")
PDF = "application/pdf"

# OpenAI's models that reason. The others refuse a request for their encrypted reasoning.
REASONING_GPT = re.compile(r"o\d|codex|gpt-(?!3|4|5-chat)")
# Claude's older models are listed, so that one which is yet to come counts as new.
CLAUDE_WITHOUT_SCHEMAS = re.compile(r"claude-(3|\w+-4(-0|-\d{8}|$))")
CLAUDE_WITHOUT_ADAPTIVE_THINKING = re.compile(r"claude-(3|\w+-4(-[0-5]\b|-\d{8}|$))")
CLAUDE_WITHOUT_BUDGETS = re.compile(r"claude-(?!3|\w+-4(-[0-6]\b|-\d{8}|$))")
CLAUDE_SHORT_REPLIES = {"claude-3-5": 8192, "claude-3-haiku": 4096, "claude-3-opus": 4096}
# For a model that takes only one of an effort and a budget, when it is given the other.
BUDGET_OF_EFFORT = {"minimal": 1024, "low": 2048, "medium": 8192, "high": 16384}


@dataclass(frozen=True, kw_only=True)
class Provider:
    """One row of the table.

    Attributes:
        key: The name of the secret or environment variable that holds its key.
        address: The name of the one that holds another address than `url`.
        url: Where it is. An address that is only a host gets this one's path.
        version: Ends every address, although people leave it out.
        prices: Its id in `genai-prices`.
        traced_as: Its name in OpenTelemetry's conventions, if that is not ours.
        schemas: When it can hold an answer to a schema.
        unknown_keywords: What it refuses in a tool's schema.
        call_id: What the id of another provider's call must look like.
        budget: The path of its field for a thinking budget, in chat completions.
        streaming: What asks it to end a stream with the usage, in chat completions.
        pdf_links: Whether it fetches a PDF from a URL, in chat completions.
        after_results: What the assistant says after a result, where the user may not speak next.
        foreign_reply: What it demands of a reply with calls, if that was not its own.
        foreign_call: What it demands of such a reply's first call.
    """

    format: Literal["responses", "chat", "messages"] = "chat"
    key: str
    address: str
    url: str = ""
    version: str = ""
    needs_key: bool = True
    prices: str | None = None
    traced_as: str | None = None
    media_types: tuple[str, ...] = IMAGES
    schemas: Literal["always", "without tools", "never"] = "without tools"
    unknown_keywords: tuple[str, ...] = ()
    call_id: re.Pattern[str] = re.compile(r"[A-Za-z0-9_-]{1,40}")
    max_tokens: str = "max_tokens"
    budget: tuple[str, ...] = ()
    streaming: Json = field(default_factory=lambda: {"stream_options": {"include_usage": True}})
    pdf_links: bool = False
    after_results: str = ""
    foreign_reply: Json = field(default_factory=dict)
    foreign_call: Json = field(default_factory=dict)

    def settings_in(self, secrets: Mapping[str, str]) -> tuple[str, str]:
        """The key and the address, both from one place so that neither meets a stranger."""
        is_stored = secrets.get(self.key) or (not self.needs_key and secrets.get(self.address))
        place = secrets if is_stored else os.environ
        return place.get(self.key, "").strip(), place.get(self.address, "").strip() or self.url

    def located_at(self, address: str) -> URL:
        url = parse_base_url(address)
        path = url.raw_path.rstrip("/") or URL(self.url).raw_path.rstrip("/")
        return url.with_path(path.removesuffix(self.version) + self.version, encoded=True)


def _row(prefix: str, url: str, **differences: object) -> Provider:
    row = Provider(key=f"{prefix}_API_KEY", address=f"{prefix}_BASE_URL", url=url)
    return replace(row, **differences)  # type: ignore[arg-type]


_OPENAI = _row(
    "OPENAI",
    "https://api.openai.com/v1",
    format="responses",
    prices="openai",
    media_types=(*IMAGES, PDF),
    schemas="always",
    max_tokens="max_completion_tokens",
)
PROVIDERS = {
    "openai": _OPENAI,
    "azure": replace(
        _OPENAI,
        key="AZURE_OPENAI_API_KEY",
        address="AZURE_OPENAI_ENDPOINT",
        url="",
        version="/openai/v1",
        prices="azure",
        traced_as="azure.ai.openai",
    ),
    "anthropic": _row(
        "ANTHROPIC",
        "https://api.anthropic.com",
        format="messages",
        version="/v1",
        prices="anthropic",
        media_types=(*IMAGES, PDF),
        schemas="always",
    ),
    "gemini": _row(
        "GEMINI",
        "https://generativelanguage.googleapis.com/v1beta/openai",
        prices="google",
        traced_as="gcp.gemini",
        unknown_keywords=("$schema", "discriminator", "exclusiveMaximum", "exclusiveMinimum"),
        budget=("extra_body", "google", "thinking_config", "thinking_budget"),
        foreign_call={
            "extra_content": {"google": {"thought_signature": "skip_thought_signature_validator"}}
        },
    ),
    "grok": _row(
        "GROK",
        "https://api.x.ai",
        key="XAI_API_KEY",
        version="/v1",
        prices="x-ai",
        traced_as="x_ai",
    ),
    "groq": _row("GROQ", "https://api.groq.com/openai/v1", prices="groq", schemas="never"),
    "deepseek": _row(
        "DEEPSEEK",
        "https://api.deepseek.com/v1",
        prices="deepseek",
        media_types=(),
        schemas="never",
        foreign_reply={"reasoning_content": ""},
    ),
    "openrouter": _row(
        "OPENROUTER",
        "https://openrouter.ai/api/v1",
        prices="openrouter",
        media_types=(*IMAGES, PDF),
        budget=("reasoning", "max_tokens"),
        pdf_links=True,
    ),
    "mistral": _row(
        "MISTRAL",
        "https://api.mistral.ai",
        version="/v1",
        prices="mistral",
        traced_as="mistral_ai",
        call_id=re.compile(r"[A-Za-z0-9]{9}"),
        streaming={},
        after_results="I have the results.",
    ),
    "cohere": _row("COHERE", "https://api.cohere.ai/compatibility/v1", prices="cohere"),
    "perplexity": _row("PERPLEXITY", "https://api.perplexity.ai", prices="perplexity"),
    "huggingface": _row("HUGGINGFACE", "https://router.huggingface.co/v1", schemas="never"),
    "litellm": _row("LITELLM", "http://localhost:4000", needs_key=False),
    "ollama": _row("OLLAMA", "http://localhost:11434", version="/v1", needs_key=False),
    "vllm": _row("VLLM", "http://localhost:8000/v1", needs_key=False),
}
# Conductor's names for the same providers, and other libraries'.
ALIASES = {
    "azureopenai": "azure",
    "azure_openai": "azure",
    "google": "gemini",
    "google_gemini": "gemini",
    "xai": "grok",
}
# A server that is known only by its address. No variable holds a key for it.
COMPATIBLE = Provider(
    key="", address="", url="http://localhost/v1", prices="openai", media_types=(*IMAGES, PDF)
)


def split(model: str) -> tuple[str, str]:
    """The provider as the table spells it, and the name that the provider knows the model by."""
    provider, _, name = model.partition("/")
    provider = provider.strip().lower()
    return ALIASES.get(provider, provider), name.strip()


def effort_of(settings: Settings) -> str | None:
    """The effort that was asked for, or else the like of the thinking budget."""
    if settings.reasoning_effort:
        return settings.reasoning_effort
    if (budget := settings.thinking_budget_tokens) is None:
        return None
    return next((each for each in ("low", "medium") if budget <= BUDGET_OF_EFFORT[each]), "high")
