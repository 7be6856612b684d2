"""A runtime's address and gateway key, as people paste them."""

import dataclasses
import os
import re

from agentkit_client._transport.http import Transport
from agentkit_client._transport.options import HttpOptions
from agentkit_client._transport.urls import parse_base_url
from agentkit_client.errors import DefinitionError


def transport_to(url: str | None, api_key: str | None, http: HttpOptions) -> Transport:
    url = os.environ.get("AGENTKIT_URL", "") if url is None else url
    if not url.strip():
        raise DefinitionError("there is no AgentKit URL: pass one, or set AGENTKIT_URL")
    base = parse_base_url(url)
    if base.name == "invoke":
        base = base.parent
    api_key = os.environ.get("AGENTKIT_API_KEY", "") if api_key is None else api_key
    if key := re.sub(r"(?i)^bearer\s+", "", api_key.strip()):
        if base.user is not None or "authorization" in map(str.lower, http.headers):
            raise DefinitionError("api_key would replace the credentials in the URL or headers")
        http = dataclasses.replace(http, headers={**http.headers, "Authorization": f"Bearer {key}"})
    return Transport(base, http)
