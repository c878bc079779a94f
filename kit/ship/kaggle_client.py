"""Calls to the official client: deadlines, errors in Kaggle's own words, retries and polling."""

import math
import os
import time
from collections.abc import Callable
from typing import Any
from unittest.mock import patch

import requests
from requests.adapters import HTTPAdapter
from tenacity import RetryCallState, Retrying, retry_if_exception, stop_after_attempt

from kit.data.messages import third_party_silenced
from kit.runtime.crew import Crew, Hung
from kit.runtime.errors import InputError, KitError
from kit.ship.kaggle_account import authenticate, without_secrets

TIMEOUT_VARIABLE = "BIRDCLEF_KAGGLE_TIMEOUT_S"
TIMEOUTS_PER_CALL = 3  # the client repeats some requests itself
READ_ATTEMPTS = 6
FIRST_PAUSE_S = 0.5
LAST_POLL_S = 30.0
ADVICE = {
    401: "Check your Kaggle credentials.",
    403: "Check on Kaggle's website that your account is verified and has accepted the competition's rules.",
    429: "Wait a few minutes, and repeat the command.",
}


class KaggleError(KitError):
    def __init__(self, message: str, status: int | None = None, retry_after_s: float = 0) -> None:
        super().__init__(without_secrets(message))
        self.status, self.retry_after_s = status, retry_after_s  # no status: the outcome is unknown

    @property
    def may_pass(self) -> bool:
        return self.status is None or self.status in (408, 429) or self.status >= 500


def timeout_s() -> float:
    """How long a connection may be silent. The other waits are multiples of it."""
    text = os.environ.get(TIMEOUT_VARIABLE, "60")
    try:
        if 0 < float(text) < math.inf:
            return float(text)
    except ValueError:
        pass
    raise InputError(f"{TIMEOUT_VARIABLE} is {text!r}. Set it to a number of seconds above zero.")


def sign_in() -> Any:
    return _retrying(READ_ATTEMPTS)(call, "Signing in", authenticate)


def call[T](action: str, request: Callable[[], T], transfer_s: float = 0) -> T:
    """One attempt, under a deadline that `transfer_s` extends. What the client prints is dropped.

    The client sets no timeouts and has no setting for them. So each request gets one here, and a thread that can be
    left behind bounds the whole call, against a reply that trickles and against the client's own retries.
    """
    silence_s, send = timeout_s(), HTTPAdapter.send

    def send_with_timeout(*arguments: Any, **options: Any) -> requests.Response:
        options["timeout"] = silence_s
        return send(*arguments, **options)

    with (
        patch.object(HTTPAdapter, "send", send_with_timeout),
        third_party_silenced(),
        Crew(1, TIMEOUTS_PER_CALL * silence_s + transfer_s, grace_s=0) as crew,
    ):
        try:
            return crew.run(request)
        except KitError:
            raise
        except Exception as error:  # an odd reply can make the client raise anything
            raise _explain(action, error) from error


def read[T](action: str, request: Callable[[], T], attempts: int = READ_ATTEMPTS, transfer_s: float = 0) -> T:
    """A call that is safe to repeat, retried with back-off after a lost reply, a 429 or a 5xx."""
    try:
        return _retrying(attempts)(call, action, request, transfer_s)
    except KaggleError as error:
        if error.status != 401:
            raise
    sign_in()  # the token of `kaggle auth login` can lapse in a long wait
    return _retrying(attempts)(call, action, request, transfer_s)


def read_if_present[T](action: str, request: Callable[[], T]) -> T | None:
    """Kaggle answers 403 or 404 for what does not exist, or not yet."""
    try:
        return read(action, request)
    except KaggleError as error:
        if error.status in (403, 404):
            return None
        raise


def poll[T](attempt: Callable[[], T | None], patience_s: float) -> T | None:
    """The first result that is not None, or None when the patience has run out."""
    deadline, pause_s = time.monotonic() + patience_s, FIRST_PAUSE_S
    while (result := attempt()) is None and (left_s := deadline - time.monotonic()) > 0:
        time.sleep(min(pause_s, left_s))
        pause_s = min(1.5 * pause_s, LAST_POLL_S)
    return result


def await_end[T](action: str, request: Callable[[], T], has_ended: Callable[[T], bool], patience_s: float) -> T | None:
    """Poll something that was just made. For a short while, Kaggle may not know it yet."""
    known_by = time.monotonic() + 5 * timeout_s()

    def attempt() -> T | None:
        state = read_if_present(action, request) if time.monotonic() < known_by else read(action, request)
        return state if state is not None and has_ended(state) else None

    return poll(attempt, patience_s)


def _retrying(attempts: int) -> Retrying:
    def pause_s(state: RetryCallState) -> float:
        asked_s = getattr(state.outcome and state.outcome.exception(), "retry_after_s", 0)
        return min(max(FIRST_PAUSE_S * 2 ** (state.attempt_number - 1), asked_s), timeout_s())

    may_pass = retry_if_exception(lambda error: isinstance(error, KaggleError) and error.may_pass)
    return Retrying(retry=may_pass, wait=pause_s, stop=stop_after_attempt(attempts), reraise=True)


def _explain(action: str, error: Exception) -> KaggleError:
    # The client turns some refusals into a ValueError that blames the slug; the reply is in its context.
    cause = error.__context__ if isinstance(error.__context__, requests.HTTPError) else error
    if isinstance(cause, requests.HTTPError) and (reply := cause.response) is not None and not reply.ok:
        advice = ADVICE.get(reply.status_code, "Repeat the command later." if reply.status_code >= 500 else "")
        asked = reply.headers.get("Retry-After", "")
        message = f"{action}: Kaggle answered {reply.status_code}: {_words(reply)} {advice}".rstrip()
        return KaggleError(message, reply.status_code, int(asked) if asked.isdecimal() else 0)
    if isinstance(cause, requests.HTTPError):  # an error inside a 200, which does not say that nothing happened
        return KaggleError(f"{action}: Kaggle answered: {cause}")
    if isinstance(cause, requests.RequestException | Hung):
        return KaggleError(f"{action}: no usable reply ({type(cause).__name__}). Check your connection, and repeat.")
    return KaggleError(
        f"{action}: the Kaggle client failed with {type(error).__name__}: {error}. "
        "Repeat the command, and if it fails again, upgrade birdclef-kit."
    )


def _words(reply: requests.Response) -> str:
    try:
        words = str(reply.json()["error"]["message"])
    except ValueError, LookupError, TypeError:
        words = reply.text
    return " ".join(without_secrets(words).split())[:500].rstrip(".") + "."
