"""An endpoint's address, and which of the user's keys may go there."""

import ipaddress
import os
import re
from typing import Any
from urllib.parse import urlsplit

from agentmodels._errors import AgentModelsError

_OPENAI_KEY, _OPENAI = "OPENAI_API_KEY", "https://api.openai.com"


def checked_address(url: str) -> str:
    """No message quotes the address, in case it holds a secret."""
    try:
        parts = urlsplit(url.strip())
        fit = parts.scheme in ("http", "https") and parts.hostname and parts.port != 0
    except ValueError:
        fit = False
    if not fit:
        raise AgentModelsError("An endpoint is an address such as http://localhost:8000/v1. Check yours.")
    if "@" in parts.netloc or parts.query or parts.fragment:
        raise AgentModelsError(
            "An endpoint's address is saved with a run, so it may hold no password or query. "
            "Put the key in an environment variable, as the manual says."
        )
    return parts.geturl().rstrip("/")


def _origin(url: str) -> tuple[str, str | None, int | None] | None:
    try:
        parts = urlsplit(url.strip())
        return parts.scheme, parts.hostname, parts.port or {"http": 80, "https": 443}.get(parts.scheme)
    except ValueError:
        return None


def _is_loopback(host: str) -> bool:
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host == "localhost"


def key_variable(url: str) -> str:
    """The environment variable that holds the key for this address. Each host may have its own."""
    host = str(urlsplit(url).hostname)
    # A hyphen must not pass for a dot, or one owner's key would go to another.
    own = "AGENTMODELS_KEY_" + re.sub(r"[^A-Z0-9.]", "__", host.upper()).replace(".", "_")
    chosen = _origin(url) in map(_origin, [_OPENAI, os.environ.get("OPENAI_BASE_URL", "")])
    return _OPENAI_KEY if (chosen or _is_loopback(host)) and own not in os.environ else own


def client_for(url: str, retries: int, timeout: float) -> Any:
    import openai

    key = os.environ.get(variable := key_variable(url), "").strip() or "none"
    if not (key.isascii() and key.isprintable()):
        raise AgentModelsError(f"{variable} holds a character that no key has. Set it again.")
    headers: dict[str, Any] = {}
    if variable != _OPENAI_KEY:
        # The client adds these from the environment, whatever the address.
        custom = re.findall(r"^\s*(.+?)\s*:", os.environ.get("OPENAI_CUSTOM_HEADERS", ""), re.MULTILINE)
        names = ["OpenAI-Organization", "OpenAI-Project", *custom]
        headers = {name: openai.Omit() for name in names if name.lower() != "authorization"}
        headers["Authorization"] = f"Bearer {key}"
    return openai.OpenAI(
        base_url=url, api_key=key, max_retries=retries, timeout=timeout, default_headers=headers
    )
