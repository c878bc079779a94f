"""Builds, dry runs, leaderboards and the ledger."""
