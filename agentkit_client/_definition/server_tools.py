"""Tools that are described by data, and the built-in ones: people, messages, media, retrieval."""

import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import KW_ONLY, dataclass, field
from typing import Any, Self, TypedDict, Unpack

from agentkit_client._definition import names
from agentkit_client._definition.guardrails import Check, Guardrail
from agentkit_client._definition.tool import ApprovalRule, Tool, ToolOptions, ToolRules
from agentkit_client.errors import DefinitionError

_SECRET_NAME = re.compile(r"[A-Za-z_][A-Za-z0-9_]*")


@dataclass(frozen=True)
class Secret:
    """A header value that is taken from the store's secrets, and sent after `prefix`.

    The value is in no definition, result or error.
    """

    name: str
    _: KW_ONLY
    prefix: str = ""

    def __post_init__(self) -> None:
        if not _SECRET_NAME.fullmatch(self.name):
            raise DefinitionError(f"secret name {self.name!r} must be letters, digits and '_'")


class ServerToolOptions(TypedDict, total=False):
    """The options of `@tool` that `Agent.as_tool` and the built-in tools take."""

    name: str
    description: str
    approval_required: bool | ApprovalRule
    guardrails: Sequence[Guardrail | Check]


@dataclass(frozen=True, kw_only=True, eq=False)
class ServerTool:
    """A tool that has no function of yours. Made by `http_tool` and its kin, and `Agent.as_tool`.

    Attributes:
        kind: Conductor's name for this type of tool.
        settings: JSON data, whose keys depend on `kind`.
        rules: The options that it shares with a function tool.
        per_tool: For a set of tools, the options of single ones.
        agent: For an agent used as a tool, that `Agent`.
    """

    kind: str
    name: str
    description: str = field(default="", repr=False)
    schema: dict[str, Any] | None = field(default=None, repr=False)
    settings: dict[str, Any] = field(default_factory=dict, repr=False)
    rules: ToolRules = field(default_factory=ToolRules)
    per_tool: Mapping[str, ToolOptions] = field(default_factory=dict, repr=False)
    agent: Any = None
    approval_required: bool = field(init=False, repr=False)
    guardrails: Sequence[Guardrail] = field(init=False, repr=False)

    def __post_init__(self) -> None:
        rules = self.rules.copy()
        if self.is_toolset:  # which parameters a rule may take is known only once it is listed
            rules["approval_required"] = bool(rules.get("approval_required"))
        checked = Tool.from_schema(repr, self.schema or {}, name=self.name, **rules)
        object.__setattr__(self, "approval_required", checked.approval_required)
        object.__setattr__(self, "guardrails", checked.guardrails)

    @classmethod
    def of(cls, kind: str, options: Mapping[str, Any], **fields: Any) -> Self:
        """From options as `@tool` takes them, with the name and description among the rules."""
        rules: Any = dict(options)
        if kind != "http" and (unknown := rules.keys() - ServerToolOptions.__optional_keys__):
            raise DefinitionError(f"tool {rules['name']!r}: there is no option {min(unknown)!r}")
        name, description = rules.pop("name"), rules.pop("description", "")
        return cls(kind=kind, name=name, description=description, rules=rules, **fields)

    @property
    def is_toolset(self) -> bool:
        """Whether it stands for the tools that a service lists."""
        return self.kind in ("mcp", "api")

    @property
    def is_web(self) -> bool:
        """Whether it calls an HTTP, OpenAPI or MCP service."""
        return self.kind == "http" or self.is_toolset

    @property
    def secret_names(self) -> list[str]:
        """The secrets that its headers need."""
        values = self.settings.get("headers", {}).values()
        return sorted({value["name"] for value in values if isinstance(value, dict)})

    def calling(self, function: Callable[[dict[str, Any]], Any]) -> Tool[..., Any]:
        """A function tool with this one's name, schema and rules."""
        description = self.description or self.name
        schema = self.schema or {}
        return Tool.from_schema(
            function, schema, name=self.name, description=description, **self.rules
        )


def object_schema(required: Mapping[str, str], **optional: str) -> dict[str, Any]:
    """A schema of text arguments, from the description of each."""
    described = {**required, **optional}
    properties = {key: {"type": "string", "description": text} for key, text in described.items()}
    return {"type": "object", "properties": properties, "required": list(required)}


def human_tool(**options: Unpack[ServerToolOptions]) -> ServerTool:
    """`ask_human(question)`: pauses the run with a `question`, until `respond()` answers it."""
    schema = object_schema({"question": "What you need to know."})
    return _tool("human", "ask_human", "Ask a person and wait for the reply.", schema, {}, options)


def message_tool(*, batch_size: int = 1, **options: Unpack[ServerToolOptions]) -> ServerTool:
    """`wait_for_message()`: waits for up to `batch_size` messages sent to the agent's execution.

    The server needs `conductor.workflow-message-queue.enabled=true`.
    """
    purpose, settings = "Wait for the next message sent to you.", {"batchSize": batch_size}
    kind = "pull_workflow_messages"
    return _tool(kind, "wait_for_message", purpose, object_schema({}), settings, options)


def image_tool(
    model: str, *, base_url: str | None = None, **options: Unpack[ServerToolOptions]
) -> ServerTool:
    """`generate_image(prompt)`: draws with `model`, such as `openai/gpt-image-1`."""
    schema = object_schema({"prompt": "What the image shows."})
    settings = _generator(model, base_url)
    return _tool("generate_image", "generate_image", "Draw an image.", schema, settings, options)


def audio_tool(
    model: str,
    *,
    voice: str = "alloy",
    base_url: str | None = None,
    **options: Unpack[ServerToolOptions],
) -> ServerTool:
    """`generate_audio(text)`: speaks with `model`, such as `openai/tts-1`."""
    schema = object_schema({"text": "The words to speak."})
    settings = _generator(model, base_url) | {"voice": voice}
    return _tool("generate_audio", "generate_audio", "Read text aloud.", schema, settings, options)


def pdf_tool(**options: Unpack[ServerToolOptions]) -> ServerTool:
    """`generate_pdf(markdown)`: renders a document, which the server stores."""
    schema = object_schema({"markdown": "The whole document, in Markdown."})
    return _tool("generate_pdf", "generate_pdf", "Make a PDF document.", schema, {}, options)


def search_tool(
    vector_db: str,
    index: str,
    *,
    embedding_model: str,
    namespace: str = "default",
    max_results: int = 5,
    **options: Unpack[ServerToolOptions],
) -> ServerTool:
    """`search_documents(query)`: searches a vector database that the server is set up with."""
    schema = object_schema({"query": "What to look for."})
    settings = _store(vector_db, index, namespace, embedding_model) | {"maxResults": max_results}
    purpose = "Find the stored passages that best match a query."
    return _tool("rag_search", "search_documents", purpose, schema, settings, options)


def index_tool(
    vector_db: str,
    index: str,
    *,
    embedding_model: str,
    namespace: str = "default",
    **options: Unpack[ServerToolOptions],
) -> ServerTool:
    """`index_document(text, docId)`: stores text where `search_tool` finds it."""
    schema = object_schema({"text": "The text to store.", "docId": "A unique id for it."})
    settings = _store(vector_db, index, namespace, embedding_model)
    purpose = "Store a document for later searches."
    return _tool("rag_index", "index_document", purpose, schema, settings, options)


def _tool(
    kind: str,
    name: str,
    description: str,
    schema: dict[str, Any],
    settings: dict[str, Any],
    options: ServerToolOptions,
) -> ServerTool:
    defaults: ServerToolOptions = {"name": name, "description": description}
    return ServerTool.of(kind, defaults | options, schema=schema, settings=settings)


def _provider(model: str, provider_key: str, model_key: str) -> dict[str, Any]:
    names.check_model(model, "tool")
    provider, _, name = model.partition("/")
    return {provider_key: provider, model_key: name}


def _generator(model: str, base_url: str | None) -> dict[str, Any]:
    return _provider(model, "llmProvider", "model") | ({"baseUrl": base_url} if base_url else {})


def _store(vector_db: str, index: str, namespace: str, embedding_model: str) -> dict[str, Any]:
    where = {"vectorDB": vector_db, "index": index, "namespace": namespace}
    return where | _provider(embedding_model, "embeddingModelProvider", "embeddingModel")
