"""Work on tables of rows: the steps of a program, the memory that they share, and array values."""
