"""Updates of one unknown at a time, which can run any model."""
