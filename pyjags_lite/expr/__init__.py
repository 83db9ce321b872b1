"""One small scalar language, from which NumPy values, derivatives and machine code all follow."""

from .draws import (
    random_beta,
    random_binomial,
    random_exponential,
    random_gamma,
    random_normal,
    random_poisson,
    random_uniform,
)
from .gamma import digamma, lbeta, lgamma, log_rising
from .node import (
    DUMP,
    HUGE,
    NOWHERE,
    PRIMITIVES,
    TINY,
    Expr,
    apply,
    column,
    const,
    evaluate,
    load,
    pick,
    references,
    rewrite,
    substitute,
    take,
    walk,
)
from .primitives import (
    branch,
    check,
    equal,
    floor,
    is_nan,
    is_whole,
    maximum,
    minimum,
    moderate,
    require,
    sqrt,
    times,
    where,
)
from .transcendental import exp, expm1, ilogit, log, log1mexp, log1p, log_phi, logaddexp, phi, softplus, xlogy
