"""Kaggle's leaderboard, through the official client."""

import re
from typing import Any

from kit.data.competition import Competition
from kit.runtime.errors import InputError, KitError
from kit.runtime.job import SUBMISSION_FILE
from kit.ship.build import Build
from kit.ship.kaggle_client import KaggleError, call, poll, read, read_if_present, sign_in
from kit.ship.kaggle_upload import push_notebook, upload_dataset
from kit.ship.leaderboard import Refused, Verdict

SCORING_PATIENCE_S = 12 * 3600
LISTING_PATIENCE_S = 15  # a new submission may not be listed at once
RECENT_SUBMISSIONS = 100


class KaggleBoard:
    name = "kaggle"

    def __init__(self, competition: Competition) -> None:
        self.slug = competition.slug
        self.api = sign_in()
        self.account: str = self.api.config_values["username"]

    def submissions_left(self) -> int:
        limits = read("Reading your allowance", lambda: self.api.competition_get_submission_limits(self.slug))
        if not (limits.num_allowed_now or limits.num_today or limits.num_total):
            raise KitError(f"{self.account} has not joined {self.slug}. Accept its rules on Kaggle's website.")
        return limits.num_allowed_now

    def stage(self, build: Build) -> str:
        if not build.record.has_wheels:
            raise InputError(f"{build.folder}: has no wheels, which Kaggle needs. Build it without --no-wheels.")
        return push_notebook(self.api, self.account, build, upload_dataset(self.api, self.account, build))

    def send(self, build: Build, staged: str, tag: str) -> str:
        notebook, _, version = staged.rpartition("/")
        runs = ", ".join(dict.fromkeys(member.run for member in build.record.members))
        message = f"{tag} {runs}"[:200]
        try:
            reply = call(
                "Submitting",
                lambda: self.api.competition_submit_code(SUBMISSION_FILE, message, self.slug, notebook, int(version)),
            )
        except KaggleError as error:
            if not error.may_pass:
                raise Refused(str(error)) from error
            # It may have arrived all the same, and sending it again would spend a second submission.
            if reference := self.find(tag):
                return reference
            raise
        if not reply.ref:
            raise KitError(f"Kaggle did not confirm the submission: {reply.message}")
        return str(reply.ref)

    def find(self, tag: str) -> str | None:
        def listed() -> str | None:
            recent = read(
                "Listing your submissions",
                lambda: self.api.competition_submissions(self.slug, page_number=1, page_size=RECENT_SUBMISSIONS),
            )
            return next((str(found.ref) for found in recent or [] if tag in found.description), None)

        return poll(listed, LISTING_PATIENCE_S)

    def wait(self, reference: str) -> Verdict:
        def ended() -> Any:
            found = read_if_present("Reading the submission", lambda: self.api.get_submission(int(reference)))
            return found if found is not None and found.status.name != "PENDING" else None

        submission = poll(ended, SCORING_PATIENCE_S)
        if submission is None:
            raise KitError(f"Submission {reference} is still not scored. Repeat the command to go on waiting.")
        # A failed rerun can end as COMPLETE, with no score and even with no error text.
        has_score = re.fullmatch(r"-?\d+(\.\d+)?", submission.public_score or "")
        if submission.error_description or submission.status.name != "COMPLETE" or not has_score:
            return Verdict(error=submission.error_description or f"it ended as {submission.status.name} without one")
        return Verdict(public_score=submission.public_score, private_score=submission.private_score or None)
