"""Summing discrete unknowns out, and drawing them together."""
