"""The variables that send every provider's models to a scripted one."""

_WITH_V1 = ("OPENAI",)
_WITHOUT_V1 = ("ANTHROPIC", "GROK", "OLLAMA")
_KEYS = ("OPENAI_API_KEY", "ANTHROPIC_API_KEY", "XAI_API_KEY")


def provider_settings(model_url: str) -> dict[str, str]:
    """Each provider's key and address, for the scripted model at `model_url`."""
    addresses = dict.fromkeys(_WITH_V1, model_url)
    addresses |= dict.fromkeys(_WITHOUT_V1, model_url.removesuffix("/v1"))
    settings = {f"{name}_BASE_URL": address for name, address in addresses.items()}
    return settings | dict.fromkeys(_KEYS, "scripted")


PROVIDER_VARIABLES = tuple(provider_settings(""))
