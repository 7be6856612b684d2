"""Optional dependencies, and how to get one that is missing."""

import contextlib
import shlex
from collections.abc import Iterator
from pathlib import Path
from urllib.parse import unquote, urlsplit

import msgspec

from agentkit_client.errors import UnsupportedError


@contextlib.contextmanager
def needs_extra(extra: str) -> Iterator[None]:
    """Around the imports of an extra: a missing one is reported with its install command."""
    try:
        yield
    except ModuleNotFoundError as error:
        raise UnsupportedError(
            f"{error.name} is not installed. Get it with: {install_command(extra)}"
        ) from error


def install_command(extra: str) -> str:
    """Names the place that this copy came from, since the name on PyPI is another project's."""
    from importlib import metadata  # noqa: PLC0415 (slow to import, and only errors need it)

    origin = None
    with contextlib.suppress(metadata.PackageNotFoundError):
        origin = metadata.distribution("agentkit-client").read_text("direct_url.json")
    if origin is None:
        return f"pip install '.[{extra}]' (in a clone of the project)"
    source = msgspec.json.decode(origin)
    if "vcs_info" in source:
        url = f"{source['vcs_info']['vcs']}+{source['url']}"
        return "pip install " + shlex.quote(f"agentkit-client[{extra}] @ {url}")
    if not source["url"].startswith("file:"):
        return "pip install " + shlex.quote(f"agentkit-client[{extra}] @ {source['url']}")
    return "pip install " + shlex.quote(f"{Path(unquote(urlsplit(source['url']).path))}[{extra}]")
