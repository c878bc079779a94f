"""Trained weights to checked OpenVINO models."""
