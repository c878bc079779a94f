"""Learning from the leaderboard which groups of species are weak."""
