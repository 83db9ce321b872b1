"""From a syntax tree and data to plates of nodes, with every check that needs no sampling."""
