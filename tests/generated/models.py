"""Writes small valid models that nobody chose.

Parameters come from shared pools and may be functions of each other, so most models fit a fast path's pattern in one
place and narrowly miss it in another.
"""

from collections import defaultdict
from random import Random

import numpy as np
from hypothesis import strategies

from .simulation import LARGEST, mentioned, simulated


class Writer:
    """Each method writes what its result needs, and returns an expression."""

    extreme = False

    def __init__(self, random):
        self.random, self.rng = random, np.random.default_rng(random.getrandbits(32))
        self.lines, self.constants, self.observed, self.limits = [], {}, {}, {}
        self._pools, self._count, self._budget = defaultdict(list), 0, random.choice([3, 4, 6])

    def chance(self, share):
        return self.random.random() > 1 - share

    def one_of(self, *options):
        chosen = self.random.choice(options)
        return chosen() if callable(chosen) else chosen

    def name(self, stem):
        self._count += 1
        return f"{stem}{self._count}"

    def constant(self, stem, value):
        self.constants[name := self.name(stem)] = value
        return name

    def fill(self, *templates, **known):
        """One of the templates, with a new expression for each hole such as {real}, {real1} or {share}."""
        writer = self

        class Holes(dict):
            def __missing__(self, key):
                self[key] = getattr(writer, key.rstrip("0123456789"))()
                return self[key]

        return self.random.choice(templates).format_map(Holes(known))

    def loop(self, counter, values, *body):
        self.lines.append(f"for ({counter} in {values}) {{ {'; '.join(body)} }}")

    def observe(self, name, missing=0.25):
        share = self.one_of(0.2, 0.5) if self.chance(missing) else 0.0
        seed = self.rng.integers(2**32)
        self.observed[name] = lambda truth: np.random.default_rng(seed).random(truth[name].shape) < share

    PRIORS = {
        "real": ("dnorm(0, 1)", "dnorm(0.5, 2)", "dnorm({real}, {positive})", "dnorm(0, {positive})", "dunif(-1, 2)",
                 "dt({real}, 1, 4)", "dlogis(0, 2)", "ddexp(0, {positive})", "dnorm(0, 1) T(-0.5,)",
                 "dnorm({real}, 1) T(, 1)", "dnorm(0, 0.1 * {positive}) T(-5, 5)", "dunif(-1, {positive})",
                 "dnorm(0, 1) T({real},)", "dunif({real} - 1, {real} + 1)"),
        "positive": ("dgamma(3, 2)", "dgamma(3, 2)", "dgamma(2, {positive})", "dgamma(1 + {positive}, 2)", "dexp(1)",
                     "dunif(0, 3)", "dunif(0.5, 2)", "dlnorm({real}, 4)", "dnorm(0, 1) T(0,)", "dt(0, 1, 5) T(0,)",
                     "dgamma(2, 1) T(0.5, 3)", "dpar(4, 0.5)", "dpar(2, 0.3) T(, 4)", "dweib(2, {positive})",
                     "dchisqr(3)"),
        "share": ("dbeta(2, 3)", "dbeta(1, 1)", "dunif(0, 1)", "dunif(0.2, 0.9)", "dbeta(1 + {positive}, 2)",
                  "dbeta(2, 2) T(0.3,)", "dunif(0, {share})", "dpar(2, 0.2) T(, 1)", "dexp(2) T(, 1)"),
    }  # fmt: skip
    FUNCTIONS = {
        "real": ("{real} + {real1}", "2 * {real} - 1", "{real} * {real1}", "log({positive})", "-{positive}",
                 "{real} / {positive}", "max({real}, 0)", "sin({real})", "ifelse({real} > 0, {real1}, 0.5)",
                 "{switch} * {real}", "ifelse({switch}, {real}, {real1})", "{real} - {real1} + {switch}"),
        "positive": ("pow({positive}, -2)", "1 / ({positive} * {positive})", "1 / {positive}", "exp({real})",
                     "sqrt({positive})", "{positive} * {positive1}", "{positive} + {positive1}", "0.5 + {real}^2",
                     "3 * {positive}", "{positive}^1.5", "{share} / (1 - {share})", "min({positive}, 1.5)",
                     "0.2 + abs({real})", "-log({share})", "{positive} * (1 + {switch})",
                     "ifelse({switch}, {positive}, 2)",
                     "{positive}^(1 + {switch})", "1 / sqrt({positive})", "{positive} / {positive1}"),
        "share": ("ilogit({real})", "1 - {share}", "{share} * {share1}", "exp(-{positive})", "phi({real})",
                  "{positive} / (1 + {positive})", "1 - (1 - {share})^2", "0.1 + 0.8 * {share}",
                  "{switch} * {share} + (1 - {switch}) * {share1}", "{share}^2", "{share} / (1 + {switch})"),
    }  # fmt: skip

    def _scalar(self, kind, number):
        pool = self._pools[kind]
        if pool and (self._budget <= 0 or self.chance(0.25)):
            return self.random.choice(pool)
        if self._budget <= 0 or self.chance(0.1):
            return number
        name = self.name(kind[0])
        if self.chance(0.25):
            self.lines.append(f"{name} <- {self.fill(*self.FUNCTIONS[kind])}")
        else:
            self._budget -= 1
            self.lines.append(f"{name} ~ {self.prior(kind)}")
        pool.append(name)
        return name

    def prior(self, kind):
        return self.fill(*self.PRIORS[kind][: 3 if self.chance(0.4) else None])

    def real(self):
        return self._scalar("real", "0.3")

    def positive(self):
        return self._scalar("positive", "1.5")

    def share(self):
        return self._scalar("share", "0.4")

    def switch(self):
        if not self._pools["switch"] or self.chance(0.6):
            self.lines.append(f"{(name := self.name('z'))} ~ dbern({self.share()})")
            self._pools["switch"].append(name)
        return self._pools["switch"][-1]

    def vector(self, kind, size):
        """Exchangeable, or not quite."""
        name, prior = self.name("v"), self.prior(kind)
        if self.chance(0.75):
            self.loop("k", f"1:{size}", f"{name}[k] ~ {prior}")
        else:
            self.lines.append(self.fill(f"{name}[1] <- {{{kind}}}", f"{name}[1] ~ {self.prior(kind)}"))
            follows = {"real": "{v}[k - 1] + {positive}", "positive": "{v}[k - 1] * {positive}",
                       "share": "{v}[k - 1] * {share}"}  # fmt: skip
            self.loop("k", f"2:{size}", self.fill(f"{name}[k] ~ {prior}", f"{name}[k] <- {follows[kind]}", v=name))
        self._pools[kind].append(f"{name}[{size}]")
        return name

    def covariate(self, *shape):
        values = self.one_of(lambda: self.rng.normal(size=shape).round(2), lambda: self.rng.integers(0, 2, shape),
                             lambda: self.rng.choice([-1.0, 0.0, 0.5], shape))  # fmt: skip
        return self.constant("x", values)

    def grouped(self, kind, rows):
        size = self.one_of(2, 3, 4)
        return f"{self.vector(kind, size)}[{self.constant('g', self.rng.integers(1, size + 1, rows))}[i]]"

    def predictor(self, rows):
        def slope():
            return f"{self.real()} * {self.covariate(rows)}[i]"

        def many():
            size = self.one_of(2, 3, 3, 12)
            b, x = self.vector("real", size), self.covariate(rows, size)
            return "0.4 * " + self.one_of(
                f"inprod({b}[], {x}[i,])", f"sum({b}[1:{size}] * {x}[i,])", f"({x}[i,] %*% {b})"
            )

        def noisy():
            name = self.name("w")
            self.loop("i", f"1:{rows}", f"{name}[i] ~ {self.prior('real')}")
            self.observed[name] = lambda _: np.arange(rows) % 5 == 1
            return f"{self.real()} * {name}[i]"

        def bend():
            return self.fill("{real} * step({x}[i] - {real1})", "0.5 * pow({x}[i] - {real}, 2)", x=self.covariate(rows))

        def change():
            at, weights = self.name("z"), self.constant("a", np.ones(min(rows + 1, 14)))
            self.lines.append(f"{at} ~ dcat({weights})")
            return self.one_of(
                lambda: f"{self.real()} * step(i - {at})", lambda: f"{self.vector('real', 2)}[1 + (i > {at})]"
            )

        def halves():
            name, half = self.name("h"), rows // 2
            for values in (f"1:{half}", f"{half + 1}:{rows}"):
                self.loop("i", values, f"{name}[i] <- {self.one_of(slope, self.real, bend, '0')}")
            return f"{name}[i]"

        kinds = (change, halves, self.real, slope, slope, lambda: self.grouped("real", rows),
                 lambda: self.grouped("real", rows), many, noisy, bend)  # fmt: skip
        return " + ".join(self.one_of(*kinds) for _ in range(self.one_of(1, 2, 2, 3)))

    def linked(self, kind, value, body):
        """A real expression mapped to the range of `kind`, in one of its spellings."""
        name = self.name("m")
        spellings = {
            "real": ("{m}[i] <- {x}",),
            "positive": ("log({m}[i]) <- {x}", "{m}[i] <- exp({x})", "{m}[i] <- log(1 + exp({x}))",
                         "{m}[i] <- pow(2, {x})"),
            "share": ("logit({m}[i]) <- {x}", "{m}[i] <- exp({x}) / (1 + exp({x}))", "{m}[i] <- 1 / (1 + exp(-({x})))",
                      "probit({m}[i]) <- {x}", "cloglog({m}[i]) <- ({x}) / 3", "{m}[i] <- 1 - exp(-exp(({x}) / 3))",
                      "{m}[i] <- max(0.05, min(0.95, ilogit({x})))"),
        }  # fmt: skip
        body.append(self.fill(*spellings[kind], m=name, x=value))
        return f"{name}[i]"

    FAMILIES = {
        "real": ("dnorm({m}, {positive})", "dnorm({m}, {positive})", "dnorm({m}, pow({positive}, -2))",
                 "dnorm({m}, {positive} * {w}[i])", "dt({m}, {positive}, 4)", "dlogis({m}, {positive})",
                 "ddexp({m}, 1)",
                 "dlnorm({m}, 2 + {positive})", "dnorm({m}, {positive}) T(-1,)", "dnorm({m}, 1) T(-{w}[i], {positive})",
                 "dunif({m} - 2, {m} + {positive})", "dnorm({m}, exp({m} / 3))"),
        "positive": ("dpois({m})", "dpois({m} * {w}[i])", "dexp({m})", "dgamma({positive} + 1, {m})", "dweib(1.5, {m})",
                     "dnorm({real}, {m})", "dpois({m}) T(1,)", "dpois({m} + 0.5)", "dnegbin(2 / (2 + {m}), 2)",
                     "dunif(0, {m})", "dexp(1 / {m})", "dgamma(3, 3 / {m})", "dexp({m}) T({w}[i],)",
                     "dpar(2 + {m}, 1)"),
        "share": ("dbern({m})", "dbern({m})", "dbin({m}, {n}[i])", "dbin(1 - {m}, 4)", "dnegbin({m}, 2)",
                  "dbern(0.9 * {m})",
                  "dbeta(1 + 4 * {m}, 1 + 4 * (1 - {m}))", "dbin({m}, 5) T(1, 4)", "dpois(3 * {m})"),
    }  # fmt: skip

    def respond(self, kind, mean, rows, body=(), first=1):
        """Observations whose distribution has `mean` as a parameter, perhaps censored, missing or replicated."""
        y, weights = self.name("y"), self.constant("w", self.rng.choice([0.5, 1.0, 2.0], rows))
        trials = self.constant("n", self.rng.integers(0, 6, rows))
        family = self.fill(*self.FAMILIES[kind][: 3 if self.chance(0.4) else None], m=mean, w=weights, n=trials)
        body = [*body, f"{y}[i] ~ {family}"]
        if self.chance(0.15):
            body += [f"{y}.new[i] ~ {family}", f"{y}.gap[i] <- {y}.new[i] - {y}[i]"]
        if first == 1 and not family.startswith("dbern") and self.chance(0.3):
            self.random.choice([self._censor, self._censor, self._round, self._bound])(y, family, rows, body)
        else:
            self.observe(y)
        self.loop("i", f"{first}:{rows}", *body)

    def _censor(self, y, family, rows, body):
        seen, cuts = self.name("c"), np.sort(self.rng.choice([0.4, 0.7, 1.0, 2.0], (rows, 2)), axis=1) + [0, 0.1]
        cuts, both = self.constant("cut", cuts), self.chance(0.3)
        limit = f"{cuts}[i,]" if both else self.fill(*[f"{cuts}[i, 1]"] * 5, "{positive}")
        body.append(f"{seen}[i] ~ dinterval({y}[i], {limit})")
        self.observe(seen, 0.0)
        exact = -1 if both and self.chance(0.5) else self.one_of(0, 1)
        self.observed[y] = lambda truth: truth[seen] != exact
        if self.chance(0.3):
            body.append(f"{y}.child[i] ~ dnorm({y}[i], 0.5)")
            self.observe(f"{y}.child")

    def _round(self, y, family, rows, body):
        seen, digits = self.name("c"), -1 if family.startswith(("dpois", "dbin", "dnegbin")) else self.one_of(0, 1)
        body.append(f"{seen}[i] ~ dround({y}[i], {digits})")
        self.observe(seen, 0.0)

    def _bound(self, y, family, rows, body):
        """WinBUGS's censoring. The limits are put around the values once those are drawn."""
        if "T(" in family:
            return self.observe(y)
        low, high = (self.constant("cut", np.full(rows, end)) for end in (-LARGEST, LARGEST))
        sides = self.one_of(f"{low}[i],", f", {high}[i]", f"{low}[i], {high}[i]")
        body[body.index(f"{y}[i] ~ {family}")] += f" C({sides})"
        self.limits[y] = low, high
        hidden = self.rng.random(rows) < 0.5
        self.observed[y] = lambda _: hidden

    def kind(self):
        return self.one_of("real", "real", "positive", "share")

    def regression(self):
        rows, kind, body = self.one_of(1, 2, 3, 5, 8, 9, 14, 14, 26, 26, 101), self.kind(), []
        if self.chance(0.35):
            mean = self.one_of(getattr(self, kind), lambda: self.grouped(kind, rows))
        else:
            mean = self.predictor(rows)
            mean = f"({mean})" if kind == "real" and self.chance(0.4) else self.linked(kind, mean, body)
        self.respond(kind, mean, rows, body)

    def mixed_model(self):
        """Normal throughout, unless a parent's prior spoils that."""
        rows, size, u, y = self.one_of(5, 9, 14), self.one_of(2, 3, 5), self.name("u"), self.name("y")
        self.lines.append(self.fill("{u}[1] ~ dnorm(0, 1)", "{u}[1] ~ dnorm({real}, {positive})", u=u))
        centre = self.fill("0", "{real}", "{u}[k - 1]", "{share} * {u}[k - 1]", u=u)
        self.loop("k", f"2:{size}", f"{u}[k] ~ dnorm({centre}, {self.positive()})")
        effect = f"{u}[{self.constant('g', self.rng.integers(1, size + 1, rows))}[i]]"
        mean = self.fill("{e}", "{e} + {real} * {x}[i]", "{e} * {positive}", e=effect, x=self.covariate(rows))
        self.loop("i", f"1:{rows}", f"{y}[i] ~ dnorm({mean}, {self.positive()})")
        self.observe(y)

    def ragged(self):
        kind, sizes, y = self.kind(), self.rng.integers(0, 5, 3) + [0, 0, 1], self.name("y")
        effects, counts = self.vector(kind, 3), self.constant("n", sizes)
        family = self.fill(*(x for x in self.FAMILIES[kind] if "[i]" not in x), m=f"{effects}[k]")
        if self.chance(0.5):
            self.loop("k", "1:3", f"for (j in 1:{counts}[k]) {{ {y}[k, j] ~ {family} }}")
        else:
            ends = self.constant("e", np.cumsum([0, *sizes]))
            self.loop("k", "1:3", f"for (j in ({ends}[k] + 1):{ends}[k + 1]) {{ {y}[j] ~ {family} }}")
        self.observe(y)

    def weights(self, size):
        name, alpha = self.name("q"), self.constant("a", self.rng.choice([1.0, 2.0, 3.5], size))
        self.lines.append(self.fill(*["{q}[1:{k}] ~ ddirch({a})"] * 3, "{q}[1:{k}] ~ ddirch({a} * (1 + {positive}))",
                                    "{q}[1:{k}] <- {a}^{share}", q=name, k=size, a=alpha))  # fmt: skip
        return name

    def mixture(self):
        rows, size, kind, z = self.one_of(2, 4, 6), self.one_of(2, 3), self.kind(), self.name("z")
        means, weights = self.vector(kind, size), self.weights(size)
        if self.chance(0.15):
            self.lines.append(f"{means}.sorted[1:{size}] <- sort({means})")
            means += ".sorted"
        self.loop("i", f"1:{rows}", f"{z}[i] ~ dcat({weights}[])")
        self._labels(z, rows)
        self.respond(kind, f"{means}[{z}[i]]", rows)
        if self.chance(0.3):
            y, spreads = self.name("y"), self.vector("positive", size)
            self.loop("i", f"1:{rows}", f"{y}[i] ~ dnorm({self.grouped('real', rows)}, {spreads}[{z}[i]])")
            self.observe(y)

    def vector_mixture(self):
        rows, z, y, means, omega = self.one_of(2, 4), self.name("z"), self.name("y"), self.name("v"), self.name("O")
        fixed, centre = self.constant("R", np.eye(2) + 0.3), self.covariate(2)
        self.loop("k", "1:2", f"{omega}[k, 1:2, 1:2] ~ dwish({fixed}, 5)",
                  f"{means}[k, 1:2] ~ dmnorm({centre}, {self.one_of(fixed, f'{omega}[k,,]')})")  # fmt: skip
        label = self.one_of(f"{z}[i]", f"{z}[i]", "1", self.constant("g", self.rng.integers(1, 3, rows)) + "[i]")
        self.loop("i", f"1:{rows}", f"{z}[i] ~ dcat({self.weights(2)})",
                  f"{y}[i, 1:2] ~ dmnorm({means}[{z}[i],], {omega}[{label},,])")  # fmt: skip
        self.observe(y, 0.0)

    def _labels(self, z, rows):
        """Sometimes partly known, and sometimes all tied together."""
        if self.chance(0.2):
            self.observed[z] = lambda _: np.arange(rows) > 0
        if self.chance(0.2):
            total = self.name("y")
            self.lines.append(f"{total} ~ dnorm({self.one_of(f'sum({z}[])', f'{z}[1] - {z}[{rows}]', f'max({z})')}, 1)")
            self.observe(total, 0.0)

    def occupancy(self):
        rows, z, y = self.one_of(2, 5, 9), self.name("z"), self.name("y")
        family = self.fill("dbern({z}[i] * {share})", "dbin({share} * {z}[i], 3)", "dpois({z}[i] * {positive})",
                           "dbern(ifelse({z}[i] == 1, {share}, 0))",
                           "dbern({z}[i] * {share} + (1 - {z}[i]) * {share1})",
                           "dpois({z}[i] * {positive} + 0.01)", "dnorm({z}[i] * {real}, {positive} + {z}[i])",
                           "dbern(1 - pow(1 - {share}, {z}[i]))", "dbin({share}, 2 * {z}[i])", z=z)  # fmt: skip
        self.loop("i", f"1:{rows}", f"{z}[i] ~ dbern({self.share()})", f"for (j in 1:2) {{ {y}[i, j] ~ {family} }}")
        self.lines.append(f"{z}.total <- sum({z})")
        self._labels(z, rows)
        self.observe(y)
        if self.chance(0.3):
            self.observed[z] = lambda truth: ~(truth[y] > 0).any(axis=1)

    def nested(self):
        """Several states of one site: a switch above a count, or inclusion beside a label."""
        rows, w, n, y = self.one_of(2, 4), self.name("z"), self.name("z"), self.name("y")
        prior, family = self.one_of(
            ("dpois({w}[i] * {positive})", "dbin({share}, {n}[i])"),
            ("dbin({share}, 4)", "dpois({w}[i] * {n}[i] + 0.1)"),
            ("dcat({q})", "dbern({w}[i] * {v}[{n}[i]])"),
            ("dbern({w}[i] * {share})", "dnorm({n}[i] + {w}[i], {positive})"),
        )
        known = {"w": w, "n": n} | ({"q": self.weights(3), "v": self.vector("share", 3)} if "dcat" in prior else {})
        self.loop("i", f"1:{rows}", f"{w}[i] ~ dbern({self.share()})", f"{n}[i] ~ {self.fill(prior, **known)}",
                  f"for (j in 1:2) {{ {y}[i, j] ~ {self.fill(family, **known)} }}")  # fmt: skip
        self._labels(self.one_of(w, n), rows)
        self.observe(y)

    def abundance(self):
        rows, n, y = self.one_of(1, 2, 3), self.name("z"), self.name("y")
        prior = self.fill("dpois(2 * {positive})", "dpois({positive}) T(, 7)", "dbin({share}, 6)",
                          "dpois({positive}) T(2, 9)",
                          "dnegbin({share}, 2) T(, 11)")  # fmt: skip
        family = self.fill("dbin({share}, {n}[i])", "dpois(0.5 + {n}[i])", "dnorm({n}[i], {positive})", n=n)
        self.loop("i", f"1:{rows}", f"{n}[i] ~ {prior}", f"for (j in 1:2) {{ {y}[i, j] ~ {family} }}")
        self.observe(y)

    def hidden_chain(self):
        """A path, a tree, or with a second parent a graph with cycles."""
        rows, size, kind, z = self.one_of(3, 4, 6), self.one_of(2, 2, 3), self.kind(), self.name("z")
        parents = self.constant("up", [self.rng.integers(1, max(i, 2)) for i in range(1, rows + 1)])
        parent = self.one_of(f"{z}[i - 1]", f"{z}[i - 1]", f"{z}[{parents}[i]]", f"{z}[1]")
        if size == 2 and self.chance(0.5):
            self.lines.append(f"{z}[1] ~ dbern({self.share()})")
            step = self.fill("{p} * {share} + (1 - {p}) * {share1}", "ilogit({real} + {p})", "{p} * {share}",
                             "ilogit({p} - {z}[{up}[i]] + {real})", p=parent, z=z, up=parents)  # fmt: skip
            self.loop("i", f"2:{rows}", f"{z}[i] ~ dbern({step})")
            label = f"{z}[i] + 1"
        else:
            table, alpha, label = self.name("Q"), self.constant("a", np.full(size, 2.0)), f"{z}[i]"
            self.loop("k", f"1:{size}", f"{table}[k, 1:{size}] ~ ddirch({alpha})")
            self.lines.append(self.one_of(f"{z}[1] ~ dcat({alpha})", f"{z}[1] ~ dcat({table}[1,])"))
            self.loop("i", f"2:{rows}", f"{z}[i] ~ dcat({table}[{parent},])")
        self._labels(z, rows)
        self.respond(kind, f"{self.vector(kind, size)}[{label}]", rows)

    def recapture(self):
        """Several short chains, many of them with equal data."""
        rows, times, z, y = *self.one_of((3, 3), (5, 3), (3, 4)), self.name("z"), self.name("y")
        survival = self.one_of(self.share, lambda: self.vector("share", times) + "[t]")
        steps = f"{z}[i, t] ~ dbern({survival} * {z}[i, t - 1]); {y}[i, t - 1] ~ dbern({self.share()} * {z}[i, t])"
        self.loop("i", f"1:{rows}", f"{z}[i, 1] <- 1", f"for (t in 2:{times}) {{ {steps} }}")
        self.observe(y)
        if self.chance(0.4):  # known to be alive up to the last sighting
            self.observed[z] = lambda truth: np.pad(truth[y][:, ::-1].cumsum(axis=1)[:, ::-1], [(0, 0), (1, 0)]) == 0

    def series(self):
        rows, s, body = self.one_of(3, 5, 10), self.name("s"), []
        self.lines.append(self.fill("{s}[1] ~ dnorm({real}, 1)", "{s}[1] <- {real}", s=s))
        mean = self.fill("{s}[i - 1]", "{share} * {s}[i - 1] + {real}", "sin({s}[i - 1])", "mean({s}[1:(i - 1)])",
                         "{s}[i - 1] + {share} * (1 - exp({s}[i - 1]))", s=s)  # fmt: skip
        step = self.fill("{s}[i] ~ dnorm({m}, 1 + {positive})", "{s}[i] ~ dnorm({m}, {positive})",
                         "{s}[i] <- {m} + 0.1",
                         "{s}.e[i - 1] ~ dnorm(0, {positive}); {s}[i] <- {m} + {s}.e[i - 1]",
                         "{s}[i] ~ dt({m}, {positive}, 5)",
                         "{s}.m[i - 1] <- {m}; {s}[i] ~ dnorm({s}.m[i - 1], {positive}) T(-6, 6)", s=s,
                         m=mean)  # fmt: skip
        self.loop("i", f"2:{rows}", step)
        kind = self.kind()
        self.respond(kind, self.linked(kind, f"{s}[i]", body), rows, body, first=self.one_of(1, 2))

    def reduction(self):
        size, y = self.one_of(2, 4, 11, 20), self.name("y")
        kind = self.kind()
        v = self.vector(kind, size)
        total = self.fill("sum({v}) / 4", "mean({v}[])", "max({v})", "{v}[1] - mean({v})", "inprod({v}, {v}) / 9",
                          "sd({v})",
                          "prod({v}[1:2])", "log(sum(exp({v})))", v=v)  # fmt: skip
        self.loop("j", "1:2", f"{y}[j] ~ dnorm({total} + {v}[j], {self.positive()})")
        self.observe(y, 0.0)

    def multivariate(self):
        size, rows, y, omega = self.one_of(2, 3), self.one_of(1, 2, 4), self.name("y"), self.name("O")
        fixed, whole = self.constant("R", np.eye(size) + 0.3), f"[1:{size}, 1:{size}]"
        self.lines.append(self.fill(*["{O} ~ dwish({R}, 5)"] * 3, "{O} ~ dwish({R} * {positive}, 6)",
                                    "{O} <- {R} * {positive}",
                                    O=omega + whole, R=fixed))  # fmt: skip
        if self.chance(0.5):
            mean = self.vector("real", size)
        else:
            mean = self.name("v")
            self.lines.append(f"{mean}[1:{size}] ~ dmnorm({self.covariate(size)}, {self.one_of(fixed, omega)})")
        family = self.fill(*["dmnorm({m}[], {O}[,])"] * 3, "dmnorm({m}, 2 * {O})", "dmnorm.vcov({m}, {O})",
                           "dmt({m}, {O}, 5)",
                           "dmnorm({m}, inverse({O}))", "dmnorm({m}, {O} + {R})", m=mean, O=omega, R=fixed)  # fmt: skip
        self.loop("i", f"1:{rows}", f"{y}[i, 1:{size}] ~ {family}")
        if self.chance(0.3):
            self.respond("real", f"{y}[i, 1]", rows)
        else:
            self.observe(y)
        if self.chance(0.2):
            self._pools["positive"].append(f"{omega}[1, 1]")

    def counts(self):
        size, rows, y = self.one_of(2, 3, 4), self.one_of(1, 3), self.name("y")
        q = self.weights(size)
        family = self.one_of(f"[i, 1:{size}] ~ dmulti({q}[], 6)", f"[i] ~ dcat({q})", f"[i] ~ dcat({q}[1:2])",
                             f"[i] ~ dpois(4 * {q}[1])",
                             f"[i] ~ dcat({q} * {self.constant('w', 1.0 + np.arange(size))})")  # fmt: skip
        self.loop("i", f"1:{rows}", y + family)
        if "dmulti" in family and self.chance(0.4):
            self.respond("real", f"{y}[i, 1]", rows)
        else:
            self.observe(y, 0.0)

    def observed_sum(self):
        a, b, y = self.name("u"), self.name("u"), self.name("y")
        families = self.one_of(("dpois({positive})", "dbin({share}, 5)"), ("dnorm({real}, 1)", "dgamma(2, {positive})"))
        self.loop("i", "1:2", f"{a}[i] ~ {self.fill(*families)}", f"{b}[i] ~ {self.fill(*families)}",
                  f"{y}[i] ~ dsum({a}[i], {b}[i])")  # fmt: skip
        self.observe(y, 0.0)

    def blocks(self):
        return [self.regression] * 5 + [self.ragged, self.mixture, self.occupancy, self.abundance, self.hidden_chain,
                  self.recapture, self.series, self.reduction, self.multivariate, self.counts, self.observed_sum,
                  self.vector_mixture, self.mixed_model, self.nested]  # fmt: skip

    def model(self):
        for _ in range(self.one_of(1, 1, 2)):
            self.one_of(*self.blocks())
        return "model {\n  " + "\n  ".join(self.lines) + "\n}"


def write_case(random, kind=Writer):
    """A case, or None if the model's draws keep coming out extreme."""
    writer = kind(random)
    text = writer.model()
    constants = mentioned(writer.constants, text)
    tries = (simulated(text, constants, writer.observed, writer.rng, writer.extreme) for _ in range(4))
    case = next(filter(None, tries), None)
    for y, (low, high) in writer.limits.items() if case else ():
        for name, ends in ((low, np.floor(case.truth[y])), (high, np.floor(case.truth[y]) + 1)):
            if name in constants:
                case.data[name] = case.truth[name] = ends
    return case


def numbered_case(number, kind=Writer):
    random = Random(number)
    return next(filter(None, iter(lambda: write_case(random, kind) or False, None)))


cases = strategies.randoms(use_true_random=False).map(write_case).filter(bool)
