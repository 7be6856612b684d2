"""`python -m agentkit_client.agentkit`: the host, configured by environment variables."""

import sys

from agentkit_client.agentkit import run_host
from agentkit_client.errors import AgentError

if __name__ == "__main__":
    if sys.argv[1:]:
        sys.exit(
            "error: the host takes no arguments; set AGENTKIT_AGENT_CLASS, AGENTKIT_MODE, PORT"
        )
    try:
        run_host()
    except AgentError as error:
        sys.exit(f"error: {error}")
