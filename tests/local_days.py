"""Letting a day pass on the local leaderboard."""

from datetime import timedelta
from pathlib import Path

from kit.data.documents import read_json, write_json
from kit.ship.local_board import LocalSubmission


def next_day():
    for path in Path(".birdclef/local").glob("*/*.json"):
        earlier = read_json(LocalSubmission, path)
        write_json(path, earlier.model_copy(update={"day": earlier.day - timedelta(days=1)}))
