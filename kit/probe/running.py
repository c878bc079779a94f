"""Submitting a campaign's probes. The ledger says which are done, so nothing is sent twice."""

import logging
from dataclasses import dataclass

from kit.data.folder import DataFolder
from kit.data.staging import exclusively
from kit.probe.campaign import Campaign
from kit.probe.outlook import require_probeable, require_room
from kit.runtime.errors import KitError
from kit.ship.leaderboard import Leaderboard
from kit.ship.ledger import Entry, Ledger
from kit.ship.status import Pacing, refresh
from kit.ship.submit import NoScore, submit

log = logging.getLogger(__name__)

TRIES = 2  # before it takes --again


@dataclass(frozen=True)
class Progress:
    scored: int
    pending: int
    remaining: int


def run_campaign(
    campaign: Campaign, data: DataFolder, board: Leaderboard, ledger: Ledger, pacing: Pacing, wait: bool, again: bool
) -> Progress:
    """With `wait`, each probe is scored before the next is sent, so that one fault costs one submission."""
    require_probeable(campaign.build, data)

    def attempts(wait: bool = False) -> list[list[Entry]]:
        own = [e for e in campaign.entries(ledger) if (e.leaderboard, e.account) == (board.name, board.account)]
        return campaign.attempts([refresh(entry, board, ledger, wait) for entry in own])

    with exclusively(f"running {campaign.folder.resolve()}"):
        try:
            spent = attempts(wait)
            waiting = [number for number, own in enumerate(spent) if all(entry.state == "failed" for entry in own)]
            for number in waiting:
                if len(spent[number]) >= TRIES and not again:
                    raise KitError(
                        f"Submission {number + 1} of {campaign.folder} has failed {len(spent[number])} times: "
                        f"{spent[number][-1].verdict.error}\nProbe a faster build, or use --again to try once more."
                    )
            for number in pacing.each(waiting, board):
                require_room(campaign.build, data, ledger)
                log.info("Submission %d of %d", number + 1, len(spent))
                with campaign.submission(number) as build:
                    submit(build, data, board, ledger, again=bool(spent[number]), wait=wait)
                campaign.keep_entries(ledger)
            states = [{entry.state for entry in own} for own in attempts()]
        except NoScore as error:
            raise KitError(f"{error.cause}\nThe other scores are kept. Repeat the command to try it again.") from error
        finally:
            campaign.keep_entries(ledger)
    scored, pending = sum("scored" in own for own in states), sum(own - {"failed"} == {"pending"} for own in states)
    return Progress(scored, pending, len(states) - scored - pending)
