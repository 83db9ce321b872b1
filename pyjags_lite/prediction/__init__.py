"""A fitted model written again: for new data, or with its observations unseen."""
