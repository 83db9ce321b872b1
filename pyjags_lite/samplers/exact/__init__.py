"""Draws straight from a full conditional distribution."""
