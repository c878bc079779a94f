"""Calls to the official client: signing in, errors in Kaggle's own words, retries and polling."""

import json
import os
import sys
import time
from collections.abc import Callable
from contextlib import redirect_stdout
from io import StringIO
from typing import Any, TypeVar

import requests
from tenacity import Retrying, retry_if_exception, stop_after_attempt, wait_exponential

from kit.runtime.errors import InputError, KitError

T = TypeVar("T")

READ_ATTEMPTS = 6
FIRST_POLL_S = 0.5
LAST_POLL_S = 30.0


class KaggleError(KitError):
    def __init__(self, message: str, status: int | None) -> None:
        super().__init__(message)
        self.status = status  # None when the outcome is unknown

    @property
    def may_pass(self) -> bool:
        return self.status is None or self.status == 429 or self.status >= 500


def sign_in() -> Any:
    for name in ("VERBOSE", "VERBOSE_OUTPUT"):  # the client would print the key with every request
        os.environ.pop(name, None)
    try:
        with redirect_stdout(StringIO()):
            from kaggle import api  # late, because the import itself signs in

            api.authenticate()
    except SystemExit as error:
        raise InputError(
            "No Kaggle credentials were found. Run `kaggle auth login`, or set KAGGLE_API_TOKEN, or put a valid "
            "kaggle.json in ~/.kaggle. To try the kit without an account, use --leaderboard local."
        ) from error
    except requests.RequestException as error:
        raise _explain("Signing in", error) from error
    return api


def call(action: str, request: Callable[[], T]) -> T:
    """One attempt. Whatever the client prints is kept off stdout."""
    try:
        with redirect_stdout(sys.stderr):
            return request()
    except (requests.RequestException, ValueError) as error:
        raise _explain(action, error) from error


def read(action: str, request: Callable[[], T]) -> T:
    """A call that is safe to repeat, retried after a lost connection, a 429 or a 5xx."""
    retrying = Retrying(
        retry=retry_if_exception(lambda error: isinstance(error, KaggleError) and error.may_pass),
        wait=wait_exponential(multiplier=0.5),
        stop=stop_after_attempt(READ_ATTEMPTS),
        reraise=True,
    )
    try:
        return retrying(call, action, request)
    except KaggleError as error:
        if error.status != 401:
            raise
    sign_in()  # the token of `kaggle auth login` can lapse in a long wait
    return retrying(call, action, request)


def read_if_present(action: str, request: Callable[[], T]) -> T | None:
    """Kaggle answers 403 or 404 for what does not exist, or not yet."""
    try:
        return read(action, request)
    except KaggleError as error:
        if error.status in (403, 404):
            return None
        raise


def poll(attempt: Callable[[], T | None], patience_s: float) -> T | None:
    """The first result that is not None, or None when the patience has run out."""
    deadline, pause_s = time.monotonic() + patience_s, FIRST_POLL_S
    while (result := attempt()) is None and time.monotonic() < deadline:
        time.sleep(pause_s)
        pause_s = min(1.5 * pause_s, LAST_POLL_S)
    return result


def _explain(action: str, error: Exception) -> KaggleError:
    # The client turns some refusals into a ValueError that blames the slug; the reply is in its context.
    cause = error if isinstance(error, requests.RequestException) else error.__context__
    if isinstance(cause, requests.HTTPError) and cause.response is not None and not cause.response.ok:
        status = cause.response.status_code
        advice = " Check your Kaggle credentials." if status == 401 else ""
        return KaggleError(f"{action}: Kaggle answered {status}: {cause.response.text[:500]}{advice}", status)
    if isinstance(cause, requests.HTTPError):  # an error inside a 200, which does not say that nothing happened
        return KaggleError(f"{action}: Kaggle answered: {cause}", None)
    if isinstance(cause, requests.RequestException) or isinstance(error, json.JSONDecodeError):
        return KaggleError(f"{action}: no usable reply ({type(cause or error).__name__}). Repeat the command.", None)
    return KaggleError(f"{action}: {error}", 400)
