"""Starting values: those that the user gives, typical ones for the rest, and a search if they are impossible."""
