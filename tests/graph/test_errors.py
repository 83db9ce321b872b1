"""Each fault names its element, its value, the rule, the data behind it and the likely fix."""

import subprocess
import sys

import numpy as np
import pytest

from pyjags_lite import Model, ModelError
from pyjags_lite.syntax import MAX_NESTING

NA, Y = np.nan, {"y": [1, 2, 3]}


def each(relations):
    return f"m ~ dexp(1) for (i in 1:3) {{ {relations} }}"


FAULTS = [
    (each("y[i] ~ dnorm(mu, 1)"), Y | {"mus": 1}, ["mu is not in the data", "Did you mean mus?"]),
    (each("y[i] ~ dnorm(m, 1)") + "z <- y[i]", Y, ["outside that loop"]),
    (each("y[i] ~ dnorm(m * x, 1)"), Y | {"x": [1, 2, 3]}, ["m * x has 3 elements", "index"]),
    (each("y[i] ~ dnorm(m * x[i], 1)"), Y | {"x": [1, NA, 3]}, ["x[2] is needed when i = 2", "prior"]),
    (each("y[i] ~ dnorm(m * x[i], 1)"), Y | {"x": [1, np.inf, 3]}, ["mu of y[2]", "x[2] = Inf"]),
    (each("y[i] ~ dnorm(m * log(x[i]), 1)"), Y | {"x": [1, -1, 3]}, ["mu of y[2]", "x[2] = -1", "logarithm"]),
    (each("y[i] ~ dnorm(m, t[i]) t[i] <- 1 / s[i]"), Y | {"s": [1, 0, 3]}, ["t[2] is undefined", "s[2] = 0"]),
    (each("a[i] ~ dnorm(0, 1) y[i] ~ dnorm(a[g[i]], 1)"), Y | {"g": [0, 1, 2]}, ["g[1] = 0", "add 1"]),
    (each("a[i] ~ dnorm(0, 1) y[i] ~ dnorm(a[g[i]], 1)"), Y | {"g": [1, 5, 2]}, ["g[2] = 5", "a has 3 elements"]),
    (each("y[i] ~ dbin(0.5, n[i])"), Y | {"n": [5, 1, 5]}, ["y[2] is 2", "n[2] = 1"]),
    (each("y[i] ~ dbin(n[i], m)"), Y | {"n": [5, 5, 5]}, ["n[1] = 5", "2 more", "dbin(p, n)"]),
    (each("y[i] ~ dbern(0.5)"), {"y": [1, 2, 2]}, ["y[2] is 2", "subtract 1"]),
    (each("y[i] ~ dcat(c(m, 1))"), {"y": [1, 0, 1]}, ["y[2] is 0", "add 1"]),
    (each("y[i] ~ dpois(m)"), {"y": [1, -999, 1]}, ["y[2] is -999", "write NA"]),
    (each("y[i] ~ dpois(m * e[i])"), Y | {"e": [1, 0, 2]}, ["y[2] is 2", "lambda = 0", "e[2] = 0"]),
    (each("y[i] ~ dgamma(m + 2, 1)"), {"y": [1, 0, 3]}, ["y[2] is 0", "end of the range", "censored"]),
    (each("s <- s + y[i]"), Y, ["s is defined twice", "sum()"]),
    (each("mu <- y[i]"), Y, ["mu is defined twice", "i = 1", "i = 2", "counter"]),
    (each("e[i] ~ dnorm(0, 1)") + "e[2] <- 0", {}, ["e[2] is defined twice", "zeros trick"]),
    (each("e[i] ~ dnorm(0, 1) e[i] <- m * y[i]"), Y, ["e[1] is defined twice", "function of the data"]),
    ("a <- b + 1 b <- c * 2 c ~ dnorm(a, 1)", {}, ["a -> c -> b -> a"]),
    ("y ~ dmulti(c(1, 1), 5)", {"y": [1, 3]}, ["(1, 3)", "sum to n", "n = 5"]),
    ("y ~ dmulti(c(1, 1), 6)", Y, ["3 elements", "2 elements"]),
    ("x[1:2] ~ dmnorm(c(0, 0), P)", {"P": [[1, 2], [2, 1]]}, ["positive definite"]),
    ("x <- A %*% y", Y | {"A": np.eye(2)}, ["2 x 2", "length 3"]),
    ("for (i in 1:n) { y[i] ~ dnorm(0, 1) }", Y | {"n": 5}, ["y has 3 elements", "up to 5"]),
    ("x ~ dnorm(0)", {}, ["dnorm(mu, tau)"]),
    ("x ~ dnormal(0, 1)", {}, ["Did you mean dnorm?"]),
    ("x <- dnorm(0, 1)", {}, ["node ~ dnorm"]),
    ("x <- log10(1.5)", {}, ["log(x) / log(10)"]),
    ("x <- 2 * pi", {}, ["3.14159"]),
    ("x ~ dnorm(0, 1) T(2, 1)", {}, ["lower bound = 2", "upper bound = 1"]),
    ("m ~ dnorm(0, 1) x[1:2] ~ dmnorm(c(m, m), P) T(0,)", {"P": np.eye(2)}, ["only when", "C(,)"]),
    ("k ~ dbern(0.5) z ~ dnorm(y[k], 1)", Y | {"z": 1}, ["k can be 0", "add 1"]),
    ("k ~ dcat(y) z <- sort(y[1:k])", Y, ["length of y[1:k]", "sum"]),
    ("k ~ dcat(y) z ~ dcat(y[k:3])", Y, ["length of y[k:3]"]),
    ("a ~ dexp(1) b ~ dexp(1) s ~ dsum(a * b)", {"s": 1}, ["total of s"]),
    ("t ~ dexp(1) k ~ dinterval(t, ends)", {"k": 1, "ends": [2, 1]}, ["cut of k", "(2, 1)", "increasing"]),
    ("t ~ dexp(1) k ~ dround(t, places)", {"k": 1, "places": 0.5}, ["digits of k", "0.5", "whole"]),
    ("digits ~ dexp(1) k ~ dround(digits, t)", {"k": 1, "t": 0.5}, ["digits of k ~ dround is 0.5"]),
    ("q <- 1 z <- cumulative(q, 1)", {}, ["q is not"]),
    ("x[1:2] <- ode(a, b, D(C[1:2], t), 0, 1)", {"a": 1, "b": 1}, ["D(C[1:2], t) is not defined"]),
]


@pytest.mark.parametrize(("model", "data", "words"), FAULTS)
def test_a_fault_is_named(model, data, words):
    with pytest.raises(ModelError) as caught:
        Model(f"model {{ {model} }}", data, n_chains=1, seed=1)
    message = str(caught.value)
    assert "^" in message and [word for word in words if word not in message] == [], message


def test_one_fault_in_many_rows_is_one_message():
    with pytest.raises(ModelError, match="9,999 more") as caught:
        Model("model { for (i in 1:10000) { y[i] ~ dpois(1) } }", {"y": np.full(10_000, 0.5)})
    assert len(str(caught.value)) < 400


@pytest.mark.skipif(sys.platform != "linux", reason="needs a limit on address space")
def test_huge_models_are_refused_under_a_memory_cap():
    script = """
import resource, sys
from pyjags_lite import Model, ModelError
resource.setrlimit(resource.RLIMIT_AS, (2 << 30, 2 << 30))
for text in sys.argv[1:]:
    try:
        Model("model {" + text + "}")
    except ModelError as error:
        print(error.message)
"""
    models = [
        "for (i in 1:1e12) { x[i] <- 1 }",
        "x[1e10] <- 1",
        "x <- rep(1, 1e11)",
        "x <- sum(1:1e12)",
        "for (i in 1:1e5) { for (j in 1:1e5) { x[i,j] <- 1 } }",
        "x <- " + "(" * 100_000,
        "x[1.9e8] <- 1",
    ]
    lines = subprocess.run(
        [sys.executable, "-c", script, *models], capture_output=True, text=True, check=True
    ).stdout.splitlines()
    assert ["limit" in line for line in lines] == [True] * 6 + [False] and "memory" in lines[-1]


DEEP = MAX_NESTING - 10


@pytest.mark.parametrize(
    ("relations", "value"),
    [
        ("x <- " + " + ".join(f"a * {k}" for k in range(500)), 124_750),
        ("x <- " + "abs(" * DEEP + "a" + ")" * DEEP, 1),
        ("x <- a * " + "v[" * DEEP + "1" + "]" * DEEP, 1),
        ("".join(f"for (i{k} in 1:1) {{" for k in range(DEEP)) + "x <- a" + "}" * DEEP, 1),
        ("f[1] <- a for (i in 2:100000) { f[i] <- f[i - 1] + a } x <- f[100000]", 100_000),
    ],
    ids=["long sum", "nested calls", "nested indices", "nested loops", "long recursion"],
)
def test_large_models_run(relations, value):
    fit = Model(f"model {{ a ~ dexp(1) one <- v[1] {relations} }}", {"v": [1, 1]}, n_chains=1).sample(3, ["a", "x"])
    np.testing.assert_allclose(fit.sims.list["x"], value * fit.sims.list["a"])
