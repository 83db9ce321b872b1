"""Update methods, the strategies that assign them to a model's unknowns, and the contest between those."""
