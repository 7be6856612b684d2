"""The former home of the transcripts."""

from agentkit_client.cli._following import JsonLines, Transcript

__all__ = ["JsonLines", "Transcript"]
