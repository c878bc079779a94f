"""From a build's folders to its members."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from kit.runtime.ensemble import Member
from kit.runtime.network import Network
from kit.runtime.outside import OUTSIDE_FILE, OutsideNetwork


def open_network(folder: Path, classes: Sequence[str]) -> Network | OutsideNetwork:
    return (OutsideNetwork if (folder / OUTSIDE_FILE).is_file() else Network)(folder, classes)


def load_networks(
    entries: Sequence[Mapping[str, Any]], folders: Mapping[str, Path], classes: Sequence[str]
) -> tuple[dict[str, Any], list[Member]]:
    """A build's models by name, each compiled once, and its members."""
    networks = {name: open_network(folders[name], classes) for name in {entry["model"] for entry in entries}}
    return networks, [networks[e["model"]].as_member(e["weight"], e["shifted"], e["run_id"]) for e in entries]
