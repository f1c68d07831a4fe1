"""Synthesis, trainers and evaluation. Needs the `train` extra."""
