"""`python -m agentkit_client.cli` is the same as `agentkit-client`."""

from agentkit_client.cli import main

main()
