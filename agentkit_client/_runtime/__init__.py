"""`AgentRuntime`: starts, releases, conversations, the inbox and schedules, over any store."""
