"""The signs of each submission. Axes: k submissions, g groups, n rows that could be chosen.

A signed submission weighs all the groups at once, so each cut-off digit is shared among them.
"""

from collections.abc import Iterator, Sequence
from itertools import product
from typing import Literal

import numpy as np
from scipy.linalg import circulant, hadamard

from kit.plan.resampling import Reals
from kit.runtime.errors import InputError

Method = Literal["signed", "masks"]

MAX_SUBMISSIONS = 100
ALL_ROWS_UP_TO = 6  # groups; with more, a row changes one sign at a time
RESTARTS = 200  # divided by the number of submissions
RIDGE = 1e-6


def choose_signs(sizes: Sequence[int], submissions: int | None, method: Method) -> list[list[int]]:
    """The plain submission comes first, unless there are only just enough for the masks."""
    groups, count = len(sizes), submissions or len(sizes)
    useful = groups + 1 if method == "masks" else (3**groups - 1) // 2
    if max(count, groups) > MAX_SUBMISSIONS:
        raise InputError(f"A campaign takes at most {MAX_SUBMISSIONS} groups and submissions. Ask for fewer.")
    if count < groups:
        raise InputError(f"--submissions {count}: {groups} groups take at least {groups}. Raise it, or merge groups.")
    if count > useful:
        raise InputError(
            f"--submissions {count}: after {useful}, another would only repeat or reverse an earlier one of these "
            f"{groups} groups, and add nothing. Lower it to {useful}, or make more groups with --edges or a CSV."
        )
    if method == "masks":
        return np.vstack([np.ones(groups), np.eye(groups)])[-count:].astype(int).tolist()
    scale_g = (min(sizes) / np.array(sizes)) ** 2
    designs = [_exchanged(start, scale_g) for start in _starts(count, groups)]
    return min(designs, key=lambda signs_kg: round(scale_g @ variances(signs_kg), 9)).astype(int).tolist()


def variances(signs_kg: Reals) -> Reals:
    """Of each group's contribution, in units of one score's."""
    return np.linalg.inv(signs_kg.T @ signs_kg + RIDGE * np.eye(signs_kg.shape[1])).diagonal().astype(float)


def _starts(count: int, groups: int) -> Iterator[Reals]:
    rng = np.random.default_rng(0)
    for signs_kg in (_hadamard(count)[:count, :groups], *rng.choice([-1.0, 1.0], (RESTARTS // count, count, groups))):
        yield signs_kg * signs_kg[0]


def _hadamard(least: int) -> Reals:
    """The smallest of at least this order that Sylvester's or Paley's construction gives."""
    order = max(2, least)
    while order & (order - 1):
        if order % 4 == 0 and all((order - 1) % factor for factor in range(2, order - 1)):
            is_square = np.isin(np.arange(order - 1), np.arange(1, order - 1) ** 2 % (order - 1))
            return np.pad(circulant(np.where(is_square, 1.0, -1.0)), (1, 0), constant_values=1)
        order += 1
    return hadamard(order).astype(float)


def _exchanged(signs_kg: Reals, scale_g: Reals) -> Reals:
    """Put the best row in the place of each but the first, until none changes. No two rows are equal or opposite."""
    groups, is_settled = len(scale_g), False
    every_ng = np.array(list(product([1.0, -1.0, 0.0], repeat=groups))) if groups <= ALL_ROWS_UP_TO else None
    while not is_settled:
        is_settled = True
        for place in range(1, len(signs_kg)):
            others_kg, own_g = np.delete(signs_kg, place, axis=0), signs_kg[place]
            near = (np.where(np.eye(groups), sign, own_g) for sign in (1, -1, 0))
            rows_ng = np.vstack([own_g, *(near if every_ng is None else [every_ng])])
            pulls_ng = rows_ng @ np.linalg.inv(others_kg.T @ others_kg + RIDGE * np.eye(groups))
            gain_n = pulls_ng**2 @ scale_g / (1 + (pulls_ng * rows_ng).sum(axis=1))
            overlap_nk, sizes_n1 = np.abs(rows_ng @ others_kg.T), np.abs(rows_ng).sum(axis=1, keepdims=True)
            gain_n[((overlap_nk == sizes_n1) & (overlap_nk == np.abs(others_kg).sum(axis=1))).any(axis=1)] = -1
            if gain_n.max() > gain_n[0] + 1e-4:
                signs_kg[place], is_settled = rows_ng[gain_n.argmax()], False
    return signs_kg
