"""Hamiltonian Monte Carlo for all the smooth unknowns together."""
