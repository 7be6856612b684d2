"""Keeps credentials out of the events and state that callers are shown. No I/O.

ADK stores a tool's credentials in the session's state, and its own server removes the secret
fields on the way out. It does so in a private function that older releases lack.
"""

import re
from typing import Any

import msgspec

_SECRETS = frozenset(
    "password token additionalheaders clientsecret authresponseuri authcode accesstoken "  # noqa: SIM905
    "refreshtoken idtoken codeverifier privatekeyid privatekey apikey".split()
)
_AUTH_TYPES = frozenset({"apikey", "http", "oauth2", "openidconnect", "serviceaccount"})
_CREDENTIAL_HOLDERS = frozenset(
    {"requestedauthconfigs", "rawauthcredential", "exchangedauthcredential"}
)
_CREDENTIAL_REQUEST = "adk_request_credential"
_GOOGLE_TOKENS = "_token_cache"  # BigQuery's toolset and its kin keep theirs as one string
_ADK_INTERNAL = "__adk_internal_"

# Every rule below needs one of these, so that most events are never decoded.
_SUSPECT = re.compile(rb'(?i)auth_*[tc]|_credential"|_token_cache"|"__adk_internal_')


def without_secrets(encoded: bytes) -> bytes:
    """JSON, less the secret fields of any credential in it."""
    if not _SUSPECT.search(encoded):
        return encoded
    return msgspec.json.encode(_cleaned(msgspec.json.decode(encoded), in_credential=False))


def _cleaned(value: Any, *, in_credential: bool) -> Any:
    if isinstance(value, list):
        return [_cleaned(item, in_credential=in_credential) for item in value]
    if not isinstance(value, dict):
        return value
    in_credential = in_credential or _is_credential(value)
    return {
        key: _cleaned(item, in_credential=in_credential or _folded(key) in _CREDENTIAL_HOLDERS)
        for key, item in value.items()
        if not (in_credential and _folded(key) in _SECRETS)
        and not (key.endswith(_GOOGLE_TOKENS) and isinstance(item, str))
        and not key.startswith(_ADK_INTERNAL)
    }


def _is_credential(value: dict[str, Any]) -> bool:
    """A credential itself, or the call that asks a user for one, or the user's reply."""
    kinds = (value.get("authType"), value.get("auth_type"))
    is_typed = any(isinstance(kind, str) and _folded(kind) in _AUTH_TYPES for kind in kinds)
    return is_typed or value.get("name") == _CREDENTIAL_REQUEST


def _folded(name: str) -> str:
    """ADK writes these names in camelCase, snake_case or capitals."""
    return name.replace("_", "").lower()
