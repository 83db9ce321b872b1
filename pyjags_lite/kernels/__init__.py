"""From the plates of a model to fast programs, their gradients and their machine code."""
