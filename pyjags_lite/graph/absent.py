"""What to write in place of names that people bring from R and OpenBUGS, and that the language does not have."""

R_NAMES = {
    "pi": "Define it: pi <- 3.141592653589793.",
    "TRUE": "Write 1.",
    "FALSE": "Write 0.",
    "Inf": "Leave the bound blank, or write a large number.",
    "NA": "Missing values belong in the data.",
}

R_FUNCTIONS = {
    "floor": "Write x - x %% 1, or trunc(x) if x is never negative.",
    "ceiling": "Write x + (-x) %% 1.",
    "var": "Write sd(x)^2.",
    "cumsum": "Write total[i] <- sum(x[1:i]) in a loop.",
    "diag": "Pass the matrix as data, or write m[i,j] <- equals(i, j) in two loops.",
    "lgamma": "Write loggam(x).",
    "lfactorial": "Write logfact(x).",
    "log1p": "Write log(1 + x).",
    "log10": "Write log(x) / log(10).",
    "solve": "Write inverse(x).",
    "nrow": "Write dim(x)[1].",
    "ncol": "Write dim(x)[2].",
    **dict.fromkeys(("expit", "invlogit", "inv.logit", "inv_logit"), "Write ilogit(x)."),
}

OPENBUGS_FUNCTIONS = {
    **dict.fromkeys(
        ("ode", "ode.block", "ode.solution", "D"),
        "For differential equations, use the closed form, mexp() for a linear system, or small steps in a loop.",
    ),
    **dict.fromkeys(("integral", "solution"), "Write it as a sum, or as a fixed number of steps."),
    **dict.fromkeys(
        ("post.p.value", "prior.p.value", "p.valueM", "replicate.post", "replicate.postM", "replicate.prior"),
        "Define a replicate with ~, or use fit.predict().",
    ),
}
