"""Kaggle credentials: signing in with them, and keeping them out of every message."""

import os
import sys
from base64 import b64encode
from typing import Any

from kit.runtime.errors import InputError

SECRET_VARIABLES = ("KAGGLE_API_TOKEN", "KAGGLE_KEY")

_tokens: set[str] = set()  # the client lists one only after Kaggle has accepted it


def authenticate() -> Any:
    """The client, signed in."""
    for name in ("VERBOSE", "VERBOSE_OUTPUT"):  # the client would print the key with every request
        os.environ.pop(name, None)
    for name in os.environ.keys() & SECRET_VARIABLES:  # pasted with a line break, one is no valid header
        os.environ[name] = os.environ[name].strip()
    from kaggle import api  # late, because the import itself signs in
    from kagglesdk.kaggle_env import get_access_token_from_env

    token, source = get_access_token_from_env()
    _tokens.add(token)
    try:
        api.authenticate()
    except SystemExit as error:
        if not token:
            raise InputError(
                "No Kaggle credentials were found. Run `kaggle auth login`, or set KAGGLE_API_TOKEN, or put a valid "
                "kaggle.json in ~/.kaggle. To try the kit without an account, use --leaderboard local."
            ) from error
    if token and not api.config_values.get("token"):  # the client would send it even beside a good key
        place = source if source in SECRET_VARIABLES else "~/.kaggle/access_token"
        raise InputError(f"{place}: Kaggle says that this token is not active. Replace it or remove it.")
    if not api.config_values.get("token") and api.config_values["key"].startswith("KGAT_"):
        raise InputError("Your Kaggle key is an access token. Put it in KAGGLE_API_TOKEN or ~/.kaggle/access_token.")
    return api


def without_secrets(text: str) -> str:
    """A proxy's error page or an exception can quote a request's headers."""
    values = getattr(getattr(sys.modules.get("kaggle"), "api", None), "config_values", {})
    basic = values.get("key") and b64encode(f"{values.get('username')}:{values['key']}".encode()).decode()
    for secret in filter(None, (basic, values.get("key"), values.get("token"), *_tokens)):
        text = text.replace(secret, "[secret]")
    return text
