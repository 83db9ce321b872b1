"""Counts that move together with their rates, by way of a posterior in which they are real numbers."""
