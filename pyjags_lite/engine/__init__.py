"""Chains: their starting values, warm-up, monitors and runs. Everything here returns plain arrays."""
