"""Moving an indicator, an index or a threshold together with the continuous unknowns that it switches."""
