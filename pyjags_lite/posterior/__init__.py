"""The density that samplers work on: its terms, the unknowns that chains carry, and its structure."""
