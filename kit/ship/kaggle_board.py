"""Kaggle's leaderboard, through the official client."""

import logging
import re
from datetime import UTC, datetime
from functools import partial
from itertools import count
from typing import Any

from kit.runtime.errors import KitError
from kit.runtime.job import SUBMISSION_FILE
from kit.ship.build import Build
from kit.ship.kaggle_account import without_secrets
from kit.ship.kaggle_client import KaggleError, await_end, call, poll, read, read_if_present, sign_in, timeout_s
from kit.ship.kaggle_dataset import provide_datasets
from kit.ship.kaggle_limits import require_within_limits
from kit.ship.kaggle_notebook import commit_notebook
from kit.ship.leaderboard import SCORING_PATIENCE_S, Refused, Verdict

log = logging.getLogger(__name__)

PAGE_SIZE = 100
LISTING_TIMEOUTS = 15  # how long a submission that Kaggle has counted may stay unlisted


def require_entered(api: Any, slug: str) -> Any:
    """The competition's description, if the account has accepted its rules."""
    from kagglesdk.competitions.types.competition_api_service import ApiGetCompetitionRequest

    def get_competition() -> Any:
        request = ApiGetCompetitionRequest()
        request.competition_name = slug
        with api.build_kaggle_client() as client:
            return client.competitions.competition_api_client.get_competition(request)

    if (rules := read_if_present(f"Reading {slug}", get_competition)) is None:
        raise KitError(f"Kaggle shows you no competition named {slug}. Check the slug in the competition's file.")
    if not rules.user_has_entered:
        raise KitError(
            f"{api.config_values['username']} has not joined {slug}. "
            f"Accept its rules at https://www.kaggle.com/competitions/{slug}/rules, and repeat the command."
        )
    return rules


class KaggleBoard:
    name = "kaggle"

    def __init__(self, slug: str) -> None:
        self.slug, self.api = slug, sign_in()
        self.account: str = self.api.config_values["username"]
        self.rules = require_entered(self.api, slug)

    def submissions_left(self) -> int:
        return self._limits().num_allowed_now

    def submissions_made(self) -> int:
        return self._limits().num_total

    def check(self, build: Build) -> None:
        if self.rules.submissions_disabled:
            raise KitError(f"Kaggle has turned off submissions to {self.slug}. See its page, and try again later.")
        require_within_limits(build)

    def stage(self, build: Build) -> str:
        return commit_notebook(self.api, self.account, build, provide_datasets(self.api, self.account, build))

    def send(self, build: Build, staged: str, tag: str) -> str:
        notebook, _, version = staged.rpartition("/")
        message = f"{tag} {', '.join(dict.fromkeys(member.run for member in build.record.members))}"[:200]
        request = partial(self.api.competition_submit_code, SUBMISSION_FILE, message, self.slug, notebook, int(version))
        try:
            reply = call("Submitting", request)
        except KaggleError as error:
            if error.may_pass:
                raise
            raise Refused(
                f"{error}\nNothing was spent. `birdclef status` shows today's allowance. If some is left, repeat the "
                f"command, or submit version {version} of {notebook} on Kaggle's website."
            ) from error
        if not re.fullmatch(r"[1-9]\d*", str(reply.ref)):
            raise KaggleError(f"Kaggle did not confirm the submission: {reply.message}")
        return str(reply.ref)

    def find(self, tag: str) -> str | None:
        seen: set[int] = set()
        for number in count(1):
            request = partial(self.api.competition_submissions, self.slug, page_number=number, page_size=PAGE_SIZE)
            page = [found for found in read("Listing your submissions", request) or [] if found.ref not in seen]
            if references := [found.ref for found in page if (found.description or "").startswith(tag)]:
                return str(max(references))
            if not page:
                break
            seen |= {found.ref for found in page}
        return None

    def await_listing(self, tag: str, sent: datetime, made_before: int | None) -> str | None:
        """Wait longer if the team's count has risen since, which is either this submission or another."""

        def look(timeouts: float) -> str | None:
            return poll(partial(self.find, tag), timeouts * timeout_s() - (datetime.now(UTC) - sent).total_seconds())

        log.info("Looking for the submission %s, which Kaggle did not confirm", tag)
        if (reference := look(1)) or made_before is None or self.submissions_made() <= made_before:
            return reference
        log.info("Kaggle has counted a submission since, so it gets longer to list this one")
        return look(LISTING_TIMEOUTS)

    def verdict(self, reference: str, wait: bool) -> Verdict | None:
        action, request = f"Reading the submission {reference}", partial(self.api.get_submission, int(reference))
        advice = "Repeat the command to go on waiting. After 12 hours, --again submits the build anew."
        try:
            submission = await_end(action, request, lambda s: s.status.name != "PENDING", wait * SCORING_PATIENCE_S)
        except KaggleError as error:
            raise KitError(f"{error}\n{advice}") from error
        if submission is None and wait:
            raise KitError(f"Submission {reference} is still not scored. {advice}")
        if submission is None:
            return None
        # A failed rerun can end as COMPLETE, with no score and even with no error text.
        has_score = re.fullmatch(r"-?\d+(\.\d+)?", submission.public_score or "")
        if submission.error_description or submission.status.name != "COMPLETE" or not has_score:
            cause = submission.error_description or f"it ended as {submission.status.name}, and Kaggle gave no reason"
            return Verdict(error=without_secrets(cause))
        return Verdict(public_score=submission.public_score, private_score=submission.private_score or None)

    def _limits(self) -> Any:
        return read("Reading your allowance", lambda: self.api.competition_get_submission_limits(self.slug))
