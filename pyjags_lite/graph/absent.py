"""Errors for names that the language does not have, with what to write in place of those that other programs know."""

from __future__ import annotations

import re
from collections.abc import Iterable
from difflib import SequenceMatcher

from ..errors import ModelError, did_you_mean
from ..library import DISTRIBUTIONS, find_function, function_names
from ..syntax import ast

R_NAMES = {
    "pi": "Define it: pi <- 3.141592653589793.",
    "TRUE": "Write 1.",
    "FALSE": "Write 0.",
    "Inf": "Leave the bound blank, or write a large number.",
    "NA": "Missing values belong in the data.",
}

_BY_HAND = "Write its log density with dloglik, or declare it in Python with @distribution."
_FORMULA = "Write out its formula, or declare it in Python with @function."
_BY_NODES = "Define the replicates with ~, or use fit.predict()."
_BY_ELEMENT = "Define its elements in a loop, or write rep(x, times)."
_JUMPS = "It needs reversible jumps. Fix the most terms that there may be, and give each a dbern switch."
_PK_MODELS = " ".join(
    f"pk{route}{compartments}{steady}"
    for route in ("IVbol", "IVinf", "FO", "FOlag", "ZO", "ZOlag")
    for compartments in "123"
    for steady in ("", "ss")
)

# For each program, the names that it knows and this one does not. Those in one key share their hint.
_DISTRIBUTIONS = {
    "OpenBUGS": {
        "dstable dpolygene dHazard dweibPH dexp.ext dSystem dweib_dexp dflex.wish dcat2": _BY_HAND,
        "founder mendelian recessive": "Write the genotypes' probabilities with dcat.",
        "dHalfT": "Write dt(0, tau, k) T(0,).",
        "dprior.emp": "Fit both stages as one model.",
        "re.normal re.normal.cons": "Give each element its own dnorm, in a loop.",
        "GPexp line.pred line.unipred": "Use the spatial distributions, with every y coordinate 0.",
    },
    "NIMBLE": {
        "dCRP": "Truncate the process: draw each label from dcat(w[]), where w comes from stick_breaking().",
        "dt_nonstandard": "Write dt(mu, sigma = s, df = k).",
        "dexp_nimble": "Write dexp(rate).",
        "dmnorm_chol dmvt_chol dwish_chol dinvwish_chol": "Leave out _chol, and name the argument cholesky.",
        "dsqrtinvgamma": "Give the square a dinvgamma prior, and take its root.",
    },
    "JAGS": {"dwiener dvonmises": _BY_HAND},
    "R": {
        "dcauchy": "Write dt(location, 1 / scale^2, 1).",
        "dgeom": "Write dgeom0(p) to count failures, or dgeom1(p) to count trials.",
        "dmvnorm": "Write dmnorm.vcov(mean, covariance).",
        "dsignrank dwilcox": _BY_HAND,
    },
}
_FUNCTIONS = {
    "OpenBUGS": {
        "prior.p.value p.valueM replicate.prior replicate.postM": _BY_NODES,
        "linear.spline.d quadratic.spline.d cubic.spline.d general.spline.d spline.pred.d": _JUMPS,
        "linear.spline.c quadratic.spline.c cubic.spline.c general.spline.c spline.pred.c": _JUMPS,
        "co.selection co.selection.model co.selection.pred jump.lin.pred jump.model.id": _JUMPS,
        "eigen.vals geometric.mean cubic_spline matrix.pow iter.map kepler weight map": _FORMULA,
        "LC diffLC diffLCFD diffLCmapFD diff diffFD classify": "It looks into OpenBUGS's own samplers.",
        "diff.exponential diff.lotvol diff.five.comp diff.changepoints HPS_V2_FB": "Write its D(,) equations.",
        f"pk.model log.pk.model {_PK_MODELS}": "Write its D(,) equations.",
        "pi": R_NAMES["pi"],
    },
    "NIMBLE": {
        "uppertri_mult_diag": "Write u %*% diag(v).",
        "nimC nimRep nimDim nimRound nimStep nimEquals": "Write c, rep, dim, round, step or equals.",
        "nimMod": "Write x %% y.",
        "pow_int": "Write pow(x, k).",
        "expm expAv": "The matrix exponential is mexp(a).",
        "any all": "Write max(test) for any, and min(test) for all.",
        "seq seq_along nimSeq": "Write from:to, and scale it for other steps.",
        "numeric integer logical matrix array nimNumeric nimInteger nimLogical nimMatrix nimArray": _BY_ELEMENT,
        "which is.na is.nan any_na any_nan CAR_calcC CAR_calcM CAR_calcNumIslands": "Compute it, and pass it as data.",
        "as.numeric as.integer": "Every value is a number already. To drop a fraction, write trunc(x).",
        "carBounds": "Write carMinBound and carMaxBound.",
        "integrate nimIntegrate": "Define F(x) <- ..., and write integral(F(x), lower, upper, tol).",
        "gamma factorial": "Write exp(loggam(x)) or exp(logfact(x)).",
        "solve forwardsolve backsolve": "Write inverse(a) %*% b.",
        "det": "Write exp(logdet(x)).",
        "trace": "Write sum(diag(x)).",
        "eigen svd nimEigen nimSvd besselK optim nimOptim": _FORMULA,
    },
    "R": {
        "cumsum": "Write total[i] <- sum(x[1:i]) in a loop.",
        "log10": "Write log(x) / log(10).",
        "nrow ncol": "Write dim(x)[1] or dim(x)[2].",
        "invlogit inv.logit inv_logit": "Write ilogit(x).",
    },
}
# A part of a name that makes another distribution of it. No slip of the fingers adds or drops one.
_QUALIFIER = re.compile(
    r"inv|half|trunc|log(?!is)|^dl(?=norm)|gen|skew|scaled|zi|zero|neg|fold|wrap|mix|multi|^dmv|^dm(?=norm|t)|^dn[cb]|beta"
)


def _known(table: dict[str, dict[str, str]], name: str, call: ast.Call) -> ModelError | None:
    for program, hints in table.items():
        for names, hint in hints.items():
            if name in names.split():
                return ModelError(f"{program}'s {call.name} is not supported.", call.span, hint)
    return None


def _respelling(name: str, known: Iterable[str]) -> str:
    """A hint for a slip in the name of a distribution, which never leads to a relative of the one that was meant."""

    def parts(spelling: str) -> tuple[list[str], str]:
        return _QUALIFIER.findall(spelling.lower()), _QUALIFIER.sub("", spelling.lower())

    qualifiers, stem = parts(name)
    alike = [x for x in known if parts(x)[0] == qualifiers and SequenceMatcher(None, stem, parts(x)[1]).ratio() >= 0.7]
    return did_you_mean(name, alike)


def no_distribution(call: ast.Call) -> ModelError:
    name = call.name
    if name == "dpois.conv":
        return ModelError("dpois.conv takes one argument, a vector of means.", call.span)
    hint = f"{name} is a function: write node <- {name}(...)." if find_function(name) else ""
    return _known(_DISTRIBUTIONS, name, call) or ModelError(
        f"There is no distribution called {name}.", call.span, hint or _respelling(name, DISTRIBUTIONS) or _BY_HAND
    )


def no_function(call: ast.Call, others: Iterable[str]) -> ModelError:
    name = call.name
    distribution = re.sub(r"^((cdf|pdf|dev|rel|haz|logdensity)\.|[dpq])", "d", name)
    hint = f"{name} is a distribution: write node ~ {name}(...)." if name in DISTRIBUTIONS else ""
    if name in ("D", "F"):
        hint = "D(x[], t) belongs in ode.solution or ode.block, and F(x) in integral or solution."
    return (
        _known(_FUNCTIONS, name, call)
        or _known(_DISTRIBUTIONS, distribution, call)
        or _known(_DISTRIBUTIONS, name.partition(".")[2], call)
        or ModelError(
            f"There is no function called {name}.", call.span, hint or _respelling(name, [*function_names(), *others])
        )
    )
