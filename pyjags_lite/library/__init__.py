"""JAGS's functions and distributions, each declared once."""
