"""Moves for models in which scores are multiplied by loadings."""
