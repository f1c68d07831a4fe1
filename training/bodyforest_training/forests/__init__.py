"""The trainer of the three kinds whose splits probe depth: `forest`, `structured` and `neural`."""

from bodyforest_training.forests.recipe import ForestRecipe
from bodyforest_training.forests.trainer import train_forest

__all__ = ["ForestRecipe", "train_forest"]
