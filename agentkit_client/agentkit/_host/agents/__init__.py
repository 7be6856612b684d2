"""The kinds of agent that can be hosted, each behind `HostedAgent`."""
