"""Checks of a finished run against its model, for what R-hat and the effective sample size cannot show."""
