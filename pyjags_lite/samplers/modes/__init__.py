"""Finding separate modes of the posterior, and jumping between them."""
