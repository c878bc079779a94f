"""The ensemble under a time budget."""
