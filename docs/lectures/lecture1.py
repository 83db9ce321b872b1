# %% [markdown]
# # Lecture 1: Bayesian generalised linear models
#
# A generalised linear model has three parts: a distribution for the response, a linear predictor, and a link between
# the predictor and the distribution's mean. Add priors for the coefficients and it is a Bayesian model.

# %% setup-1
import matplotlib.pyplot as plt
import numpy as np
import pandas as pd

from pyjags_lite import jags
from pyjags_lite.course import perth_weather
from pyjags_lite.resources import MODELS
from pyjags_lite.results import plots

# %% tags=["parameters"]
perth_file = None  # a CSV of weather_perth
offline = True  # with no file: True simulates the data, and False downloads them

# %% [markdown]
# ## 1. Will it rain tomorrow in Perth?
#
# Each row is a day: the relative humidity at 9 am, in per cent, and whether it rained on the next day (1) or not (0).
# `perth_file` is the path of `weather_perth` as CSV. Without one, the table is downloaded or, if `offline`,
# simulated.

# %% perth-data
perth = perth_weather(perth_file, offline)
humidity, rain = perth.days["humidity9am"], perth.days["raintomorrow"]
print(perth.source)
print(perth.days.head(6))
print(f"Rain followed {rain.sum()} of the {len(rain)} days.")

# %% [markdown]
# ### The model
#
# The response is Bernoulli. The linear predictor `nu.i` is the log odds of rain, which the inverse logit turns into a
# probability `pi.i`. JAGS writes a normal with its precision, so `2^-2` is a prior sd of 2. `yrep` replicates the data.

# %% perth-model
print((MODELS / "rain.bug").read_text())
data = {"y.i": rain, "x.i": humidity, "n": len(rain)}
fit = jags(MODELS / "rain.bug", data, ["alpha", "beta", "pi.i", "yrep"],
           n_iter=8000, n_thin=1, seed=1)  # fmt: skip
print(fit.verdict)

# %% [markdown]
# ### Medians and 95% intervals
#
# The columns headed "slide" are the figures that the lecture printed. They come from another MCMC run, so even on the
# same data the two agree only to within Monte Carlo error.


# %% perth-intervals
def beside_slide(fit, alpha, beta):
    ours = fit.median_qi("alpha", "beta").set_index("variable")
    ours = ours[["value", "lower", "upper"]].rename(columns={"value": "median"})
    slide = pd.DataFrame([alpha, beta], ours.index, ours.columns)
    return ours.join(slide.add_prefix("slide "))


table = beside_slide(fit, (-5.11, -6.53, -3.81), (0.0555, 0.0367, 0.0752))
print(table)

# %% [markdown]
# ### Odds and the odds ratio
#
# `exp(alpha)` is the odds of rain at a humidity of 0, far outside the data. Each further point of humidity multiplies
# the odds by `exp(beta)`. Quantiles pass through an increasing function, so we can exponentiate the whole table, the
# slide's columns included.

# %% perth-odds
print(np.exp(table).rename({"alpha": "odds at x = 0", "beta": "odds ratio"}))

# %% [markdown]
# ### The rain rate by humidity
#
# Points at 0 and 1 are hard to read. Grouping the days into brackets shows the trend that the model is to explain.
# A bracket with few days can stray far from it.

# %% perth-brackets
bracket = pd.cut(humidity, range(10, 101, 10)).rename("humidity")
rates = rain.groupby(bracket, observed=True).agg(days="size", rate="mean")
print(rates)
middles = [interval.mid for interval in rates.index]
ax = plt.figure(layout="constrained", figsize=(6.4, 3.2)).gca()
ax.plot(middles, rates["rate"], "o-")
ax.set(xlabel="humidity at 9 am (%)", ylabel="share followed by rain", xlim=(10, 100))

# %% [markdown]
# ### The fitted probability
#
# Every draw of `alpha` and `beta` gives a curve. At each humidity the band holds 95% of them. It shows how well we know
# the probability, and not where the observations should lie.

# %% perth-ribbon
ax = plots.ribbon(fit, "pi.i", humidity, "y.i")
ax.plot(middles, rates["rate"], "D", color="#D55E00", label="rate in bracket")
ax.legend(loc="center left")
ax.set(xlabel="humidity at 9 am (%)", ylabel="probability of rain tomorrow")
ax.set_ylim(-0.04, 1.04)

# %% [markdown]
# ### A posterior predictive check
#
# Each draw also simulates a new set of days. If the model is adequate, the observed proportion of rainy days is typical
# of the simulated ones. This check is an easy one to pass, since the intercept is fitted to just that proportion.

# %% perth-check
ax = plots.ppc_stat(fit, "y.i", np.mean, yrep="yrep")
ax.set(xlabel="proportion of rainy days")

# %% [markdown]
# ## 2. What Poisson regression assumes
#
# A Poisson count's variance equals its mean, so the points must fan out as the mean rises, as on the left. The counts
# on the right have the same mean but too little variance at every x, and no Poisson regression describes them. The band
# holds about 95% of Poisson counts.

# %% dispersion
rng = np.random.default_rng(1)
x = np.linspace(0, 3, 200)
mean = np.exp(1 + x)
trials = np.ceil(mean / 0.9).astype(int)
counts = {"variance equal to the mean": rng.poisson(mean),
          "too little variance": rng.binomial(trials, mean / trials)}  # fmt: skip

_, axes = plt.subplots(1, 2, sharey=True, figsize=(8, 3.8), layout="constrained")
for ax, (title, y) in zip(axes, counts.items(), strict=True):
    ax.fill_between(x, mean - 2 * mean**0.5, mean + 2 * mean**0.5, alpha=0.2)
    ax.plot(x, mean)
    ax.plot(x, y, "k.", ms=4)
    ax.set(xlabel="x", ylabel="count", title=title)
    ax.label_outer()

# %% [markdown]
# ## 3. Faults in rolls of fabric
#
# Hinde (1982) gives the length and the number of faults of 32 rolls. Longer rolls have more faults, and vary more.

# %% fabric-data
fabric = pd.read_csv(MODELS / "fabric.csv")
length, faults = fabric["x.i"], fabric["y.i"]
ax = plt.figure(layout="constrained", figsize=(6.4, 3.6)).gca()
ax.plot(length, faults, "ko")
ax.set(xlabel="length of roll", ylabel="faults")

# %% [markdown]
# ### The model
#
# The log link keeps the rate `lambda.i` positive. Length is centred, so `alpha` is the log rate for a roll of average
# length, and is less correlated with `beta` than it would be otherwise.

# %% fabric-model
print((MODELS / "fabric.bug").read_text())
data = {"y.i": faults, "x.i": length, "n": len(faults)}
fit = jags(MODELS / "fabric.bug", data, ["alpha", "beta", "lambda.i", "yrep"],
           n_iter=8000, n_thin=1, seed=1)  # fmt: skip
print(fit.verdict)

# %% [markdown]
# ### Medians and 95% intervals
#
# The slope looks tiny only because one unit of length is.

# %% fabric-intervals
table = beside_slide(fit, (2.10, 1.97, 2.22), (0.00194, 0.00134, 0.00258))
print(table)

# %% [markdown]
# ### The rate ratio
#
# Each further unit of length multiplies the expected number of faults by `exp(beta)`, and so 100 units multiply it by
# `exp(100 * beta)`. The slide's columns are transformed in the same way.

# %% fabric-ratio
beta = table.loc["beta"]
ratios = {"per unit": np.exp(beta), "per 100 units": np.exp(100 * beta)}
print(pd.DataFrame(ratios).T.rename_axis("rate ratio"))

# %% [markdown]
# ### The fitted rate
#
# The band is for the expected number of faults. Single rolls scatter around it.

# %% fabric-ribbon
ax = plots.ribbon(fit, "lambda.i", length, "y.i")
ax.set(xlabel="length of roll", ylabel="faults")

# %% [markdown]
# ### A posterior predictive check
#
# No coefficient is fitted to the largest count, so it makes a harder test. Few replicates reach the observed maximum:
# the rolls vary more than a Poisson model allows, which suggests a negative binomial or a random effect for each roll.

# %% fabric-check
ax = plots.ppc_stat(fit, "y.i", np.max, binwidth=2, yrep="yrep")
ax.set(xlabel="most faults in any roll")

# %% tags=["script"]
plt.show()
