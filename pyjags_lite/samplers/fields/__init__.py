"""Latent normal fields, moved together with their scales."""
