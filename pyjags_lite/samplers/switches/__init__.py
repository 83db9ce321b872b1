"""Moving an indicator or an index together with the continuous unknowns that it switches."""
