"""What a user writes: agents, tools, guardrails, rules and plans."""
