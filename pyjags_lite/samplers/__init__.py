"""Update methods, one a file, and the planner that assigns them to a model's unknowns."""
