# %% [markdown]
# # Lecture 2: GLMs and the Metropolis algorithm
#
# A GLM's posterior rarely has a closed form, but we can evaluate it at any point, up to a constant. That is enough for
# two methods: evaluate it everywhere, or wander through it at random.

# %% setup-2
import matplotlib.pyplot as plt
import numpy as np
import pandas as pd

from pyjags_lite import ModelError, jags, read_data
from pyjags_lite.course import grid_approximation, metropolis, step_size_study
from pyjags_lite.resources import MODELS

# %% [markdown]
# ## 4. Song sparrows, on a grid
#
# Arcese et al. (1992) counted the offspring of 52 female song sparrows; the data come through Hoff (2009). Birds of
# middle age do best, so a straight line in age will not do. Points are jittered sideways, and the line joins the means.

# %% sparrows-data
data = read_data(MODELS / "sparrows.json")
age, fledged = data["age"], data["fledged"]
jitter = np.random.default_rng(1).uniform(-0.15, 0.15, len(age))
ax = plt.figure(layout="constrained", figsize=(6.4, 3.6)).gca()
ax.plot(age + jitter, fledged, "ko", alpha=0.6)
ax.plot(pd.Series(fledged).groupby(age).mean(), lw=2)
ax.set(xlabel="age in years", ylabel="offspring")

# %% [markdown]
# ### The model and its grid approximation
#
# The log rate is quadratic in age, and each coefficient has a normal prior with sd 10. Evaluate prior times likelihood
# at every point of a three-dimensional grid, and divide by the total.

# %% sparrows-grid
model = (MODELS / "sparrows.bug").read_text()
print(model)
grid = grid_approximation(model, data)
print(f"A grid of shape {grid.shape}, so {grid.size:,} points.")
print(grid.summary)

# %% [markdown]
# ### Marginals
#
# To get a marginal, sum over the other unknowns. `beta[3]` is almost surely negative, so the curve has a peak. Age and
# its square rise together, which squeezes their coefficients onto a thin ridge. Contours hold 50% and 95% of the mass.

# %% sparrows-marginals
_, axes = plt.subplots(1, 2, figsize=(8, 3.6), layout="constrained")
grid.plot("beta[3]", ax=axes[0])
grid.plot("beta[2]", "beta[3]", ax=axes[1])

# %% sparrows-pairs
grid.pairs()

# %% [markdown]
# ### The same posterior from MCMC
#
# A few thousand draws give the answer for which the grid needed hundreds of thousands of points.

# %% sparrows-mcmc
fit = jags(model, data, ["beta"], n_iter=6000, n_thin=2, seed=1)
grid.pairs(fit=fit)
ours = grid.summary[["mean", "sd"]].add_prefix("grid ")
print(ours.join(fit.summary[["mean", "sd", "mcse"]].add_prefix("MCMC ")))

# %% [markdown]
# ### The curse of dimensionality
#
# Each further unknown multiplies the work. With 100 values for each of only eight, a grid is out of reach.

# %% curse
eight = "model { for (j in 1:8) { beta[j] ~ dnorm(0, 1) } }"
try:
    grid_approximation(eight, points=100)
except ModelError as refusal:
    print(refusal)

# %% [markdown]
# ## 5. One Metropolis step
#
# Draw a proposal from a symmetric distribution centred on the current value. Work out the ratio of the target's
# density at the proposal to that at the current value, in which the unknown constant cancels. Draw a uniform number
# `u`, and move if it is below the ratio. Otherwise stay, and count the current value again.
#
# So a step uphill is always taken, and a step downhill sometimes. Here is a step of each kind, from a walk on the
# posterior of a Poisson rate.

# %% one-step
rate = "model { y ~ dpois(theta); theta ~ dgamma(2, 1) }"
walk = metropolis(rate, {"y": 6}, sd=1.5, start=2, n_iter=200, seed=1)
steps = walk.steps
kinds = ["ratio > 1.5", "accepted and ratio < 0.7", "not accepted and ratio > 0.1"]
chosen = sorted(steps.query(kind).index[0] for kind in kinds)

_, axes = plt.subplots(1, 3, figsize=(13, 4), layout="constrained")
for ax, step in zip(axes, chosen, strict=True):
    walk.plot_step(step, ax=ax)
print(steps.loc[chosen])

# %% [markdown]
# ## 6. How large should the steps be?
#
# The target is a bivariate normal with correlation 0.5. Small steps are nearly all accepted, but go nowhere. Large ones
# are nearly all rejected, so the chain stands still. Either way successive draws are much alike. The panels show the
# first 150 of 10,000 steps, and the figures are for the whole run. The third has a wider scale.

# %% step-sizes
precision = np.linalg.inv([[1, 0.5], [0.5, 1]])
walks = [metropolis(lambda x: -x @ precision @ x / 2, sd=sd, n_iter=10_000, seed=1)
         for sd in (0.1, 1.5, 6)]  # fmt: skip

_, axes = plt.subplots(2, 3, figsize=(13, 6.8), height_ratios=[2, 1], layout="constrained")
for (top, bottom), walk in zip(axes.T, walks, strict=True):
    title = f"sd {walk.sd[0]:g}: {walk.acceptance:.0%} accepted"
    reach = max(3.5, 1.5 * walk.sd[0])
    walk.plot(steps=150, ax=top)
    top.set(xlim=(-reach, reach), ylim=(-reach, reach), aspect="equal", title=title)
    walk.plot_autocorrelation(ax=bottom)
rows = [(w.sd[0], w.acceptance, w.autocorrelation[0], round(w.ess[0])) for w in walks]
print(pd.DataFrame(rows, columns=["sd", "acceptance", "lag-1 autocorrelation", "effective draws"]))

# %% [markdown]
# ### The rule of thumb
#
# For a normal target the best acceptance rate is about 44% in one dimension, and falls to about 23% in many (Gelman,
# Roberts and Gilks 1996). The peak is broad, so in practice anything from 25 to 45% will do. Below, each point is a
# walk on a standard normal, and efficiency is the effective sample size for each step. Near so flat a peak,
# chance decides which walk comes first.

# %% efficiency
normal = "model { for (j in 1:d) { x[j] ~ dnorm(0, 1) } }"
ax = plt.figure(layout="constrained", figsize=(7, 4.2)).gca()
ax.axvspan(0.25, 0.45, color="0.92", label="25 to 45%")
rows = []
for d, rule, n_iter in [(1, 0.44, 200_000), (20, 0.23, 40_000)]:
    sds = np.array([0.3, 0.6, 1, 1.4, 1.8, 2.1, 2.4, 2.7, 3.1, 3.7, 5, 10]) / d**0.5
    study = step_size_study(normal, {"d": d}, sds=sds, n_iter=n_iter, seed=1)
    best = study.loc[study["efficiency"].idxmax()]
    share = study["efficiency"] / best["efficiency"]
    (line,) = ax.plot(study["acceptance"], share, "o-", label=f"{d}-dimensional")
    ax.axvline(rule, color=line.get_color(), ls="--", label=f"slide: {rule:.0%}")
    rows.append((d, best["sd"], best["efficiency"], best["acceptance"], rule))
ax.set(xlabel="acceptance rate", ylabel="efficiency, as a share of the best")
ax.legend()
print(pd.DataFrame(rows, columns=["dimensions", "best sd", "efficiency", "acceptance", "slide"]))

# %% tags=["script"]
plt.show()
