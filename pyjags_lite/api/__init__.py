"""`jags()`, `Model`, and what goes beyond one fit."""

from .model import Model
from .one_call import jags
from .saved import load
from .studies import jags_many

__all__ = ["Model", "jags", "jags_many", "load"]
