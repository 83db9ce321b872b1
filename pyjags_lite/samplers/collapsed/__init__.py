"""Metropolis updates with a normal block integrated out."""
