"""Competitions, their folders and metrics, and the files that users hand to the kit."""
