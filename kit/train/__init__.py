"""Recipes, the model and the training loop."""
