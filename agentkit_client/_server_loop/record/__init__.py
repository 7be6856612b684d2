"""The server's record of a run, and what it means: calls, pauses, events, the result."""
