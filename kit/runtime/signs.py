"""A probe's last step: each class's scores kept, made constant, or reversed."""

from collections.abc import Mapping

import pandas as pd


def apply_signs(table: pd.DataFrame, signs: Mapping[str, int]) -> pd.DataFrame:
    """Reversed by rank, which keeps every tie and makes none. 1 - p would merge small scores."""
    signed, sign_c = table.astype("float32").astype(float), table.columns.map(signs)
    signed.loc[:, sign_c < 0] = signed.loc[:, sign_c < 0].rank(method="dense", ascending=False) / len(table)
    signed.loc[:, sign_c == 0] = 0.5
    return signed
