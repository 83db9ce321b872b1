"""How probable each observation is: censored ones by their intervals, and with latent discrete states summed out."""
