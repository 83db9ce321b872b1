"""The functions and distributions of the model language, each declared once, and the means to declare more."""

from ..expr import (
    branch,
    digamma,
    equal,
    exp,
    expm1,
    floor,
    ilogit,
    lgamma,
    log,
    log1p,
    log_phi,
    logaddexp,
    maximum,
    minimum,
    phi,
    random_beta,
    random_binomial,
    random_exponential,
    random_gamma,
    random_normal,
    random_poisson,
    random_uniform,
    softplus,
    sqrt,
    xlogy,
)
from ..plates.tensor import ShapeError
from . import (
    arrays,
    categorical,
    continuous,
    correlations,
    discrete,
    ecology,
    kriging,
    multivariate,
    nimble_names,
    observables,
    openbugs,
    reliability,
    scalars,
    spatial,
)
from .declare import (
    COUNT,
    DISTRIBUTIONS,
    FUNCTIONS,
    MATRIX,
    NON_NEGATIVE,
    POSITIVE,
    PROBABILITY,
    REAL,
    VECTOR,
    Distribution,
    Domain,
    Function,
    distribution,
    function,
)
from .lookup import find_function, function_names
from .matrices import cholesky, inverse, logdet
from .nimble import standard_call
from .scalars import LINKS, where
from .special import acos, asin, atan, cos, cosh, lbeta, lchoose, sin, sinh, tan, tanh
from .tails import Tails
from .truncation import can_truncate, draw_between, log_mass, typical_between
