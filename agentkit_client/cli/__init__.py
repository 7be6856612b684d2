"""The `agentkit-client` command. It needs the `cli` extra."""

import sys

from agentkit_client._extras import needs_extra
from agentkit_client.cli._exits import Exit
from agentkit_client.errors import UnsupportedError

__all__ = ["main"]


def main() -> None:
    """Run the command line on `sys.argv`, and exit with its code."""
    try:
        with needs_extra("cli"):
            from agentkit_client.cli._app import run_app  # noqa: PLC0415
    except UnsupportedError as error:
        print(f"error: {error}", file=sys.stderr)
        sys.exit(Exit.USAGE)
    run_app()
