"""Models at the edges of floating point: small shapes, huge sizes, and data on the boundary of what is possible."""

import numpy as np

from .models import Writer

# Where the value is as huge as the size, dpois, dbin and dgamma are off by about n log(n) / 2^52: 0.01 at 2^40.
_LARGEST_POWER_OF_A_VALUE = 22


class ExtremeWriter(Writer):
    """Blocks of its own, and some of the usual ones with parameters from these priors."""

    extreme = True
    # A difference such as 1 - (1 - p)^2 would lose its digits in the reference, and not in the engine.
    FUNCTIONS = {"real": ("{real} + {real1}",), "positive": ("{positive} * {positive1}",), "share": ("{share}^2",)}
    PRIORS = {
        "real": Writer.PRIORS["real"],
        "positive": (
            "dgamma(0.05, 0.05)",
            "dgamma(3, 2)",
            "dgamma(0.02 + 0.1 * {share}, 1)",
            "dchisqr(0.1)",
            "dexp(1)",
        ),
        "share": ("dbeta(0.05, 2)", "dbeta(2, 3)", "dbeta(0.2, 0.2)", "dbeta(0.03, 1 + {positive})"),
    }

    def small_shapes(self):
        rows, v, y = self.one_of(2, 5), self.name("v"), self.name("y")
        prior, family = self.one_of(
            ("dbeta(0.03 + {share} / 10, 0.2)", "dbin({v}[i], 5)"),
            ("dgamma(0.02 + {share} / 10, {positive})", "dpois({v}[i])"),
            ("dgamma(0.05, 1)", "dnegbin(0.3, {v}[i])"),
        )
        self.loop("i", f"1:{rows}", f"{v}[i] ~ {self.fill(prior)}", f"{y}[i] ~ {self.fill(family, v=v)}")
        self.observe(y)

    def sparse_weights(self):
        q, y, alpha = self.name("q"), self.name("y"), self.constant("a", self.rng.choice([0.1, 0.3, 2.0], 3))
        self.lines += [f"{q}[1:3] ~ ddirch({alpha})", f"{y}[1:3] ~ dmulti({q}, 4)"]
        self.observe(y, 0.0)

    def huge_sizes(self):
        """Where a probability is nearly 1 it is exact, so that both sides are given the same number."""
        y, rows, power = self.name("y"), self.one_of(1, 3), self.one_of(25, 33, 40)
        sizes = {"n": f"pow(2, {power})", "m": f"pow(2, {min(power, _LARGEST_POWER_OF_A_VALUE)})"}
        family = self.fill("dnegbin(1 - 3 / {n}, {n} * (1 + {share}))", "dbin((1 + {share}) / {n}, {n})",
                           "dbin(0.1 + {share} / 2, {m})", "dpois({m} * (1 + {share}))",
                           "dt({real}, 1, {n} * (1 + {share}))", "dbetabin({n} * (1 + {share}), {n}, 6)",
                           "dgamma({m}, {m} * (1 + {share}))", **sizes)  # fmt: skip
        self.loop("i", f"1:{rows}", f"{y}[i] ~ {family}")
        self.observe(y, 0.0)

    def boundary_data(self):
        """No trials, certain outcomes, and counts that fall on a cut point."""
        y, seen, ends = self.name("y"), self.name("c"), self.constant("w", [0.0, 1.0, 1.0, 0.0, 0.5])
        family = self.fill("dbin({w}[i], 3)", "dbin({share}, 2 * {w}[i])", "dpois({w}[i] * {positive})",
                           "dbern(pow({share}, {w}[i]))", "dnegbin(pow(0.5, {w}[i]), 1 + {positive})",
                           "dbin(0.5 + {share} / 3, 4) T(4 * {w}[i],)", w=ends)  # fmt: skip
        body = [f"{y}[i] ~ {family}"]
        if self.chance(0.4):
            body.append(f"{seen}[i] ~ dinterval({y}[i], {self.constant('cut', [0.0, 1.0, 3.0])})")
            self.observe(seen, 0.0)
        self.loop("i", "1:5", *body)
        self.observed[y] = lambda _: (np.arange(5) > 1) & (len(body) > 1)

    def blocks(self):
        return [self.small_shapes, self.sparse_weights, self.huge_sizes, self.huge_sizes, self.boundary_data,
                self.occupancy, self.abundance]  # fmt: skip
