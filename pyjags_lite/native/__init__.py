"""Staged Python that writes machine code, and the bindings that such code calls."""
