"""Updates for normal fields whose matrix is dense, such as Gaussian processes."""
