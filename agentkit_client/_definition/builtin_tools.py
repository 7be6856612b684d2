"""The server's own abilities as tools: people, messages, media and retrieval."""

from typing import Any, Unpack

from agentkit_client._definition import names
from agentkit_client._definition.server_tools import ServerTool, ServerToolOptions, object_schema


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
