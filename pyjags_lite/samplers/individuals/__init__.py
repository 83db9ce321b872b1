"""Moves of many animals, sites or species side by side, each accepted on its own."""
