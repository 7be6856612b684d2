"""Serve a conversation to a chat page, by AG-UI or as the Vercel AI SDK's UI message stream.

Both classes give a `Response`, which any web framework can send. See docs/front-ends.md.
"""

from agentkit_client._public import publish
from agentkit_client.ui._ag_ui import AgUi
from agentkit_client.ui._front_end import FrontEnd, Response
from agentkit_client.ui._vercel import VercelUi

__all__ = ["AgUi", "FrontEnd", "Response", "VercelUi"]

publish(__name__)
