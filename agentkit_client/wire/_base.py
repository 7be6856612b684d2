"""The conventions that all of Conductor's messages share."""

import msgspec

from agentkit_client._redacted import Redacted


class Wire(Redacted, msgspec.Struct, rename="camel", omit_defaults=True):
    """camelCase keys; unset fields are left out, and unknown ones ignored."""
