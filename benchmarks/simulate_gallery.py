"""Write the gallery's simulated data and initial values: python benchmarks/simulate_gallery.py

Each function simulates for the model of its name. Its "inits" entry, if any, goes to name.inits.json.
"""

import json
import zlib
from pathlib import Path

import numpy as np
from scipy.special import expit, logit, ndtr

from pyjags_lite.files.writers import write_dump

MODELS = Path(__file__).resolve().parent.parent / "models"
SIMULATORS = {}


def simulator(function):
    SIMULATORS[function.__name__] = function
    return function


def rain_stand_in():
    """Data of the size and shape of the lecture's Perth weather, which is not shipped."""
    rng = np.random.default_rng(1)
    humidity = rng.normal(62, 16, 280).clip(15, 100).round()
    return {"n": 280, "x.i": humidity, "y.i": rng.binomial(1, expit(-5 + 0.055 * humidity))}


@simulator
def meta_analysis(rng):
    se = rng.uniform(4, 12, 10)
    return {"J": 10, "se": se, "y": rng.normal(rng.normal(6, 5, 10), se)}


@simulator
def zero_inflated(rng):
    n = 250
    design = np.column_stack([np.ones(n), rng.normal(size=n), rng.binomial(1, 0.4, n)])
    depth, effort = rng.normal(size=n), rng.uniform(0.5, 2, n)
    count = rng.binomial(1, expit(0.5 - depth)) * rng.poisson(effort * np.exp(design @ [0.8, 0.5, -0.4]))
    return {"N": n, "X": design, "depth": depth, "effort": effort, "count": count}


@simulator
def negbin_glmm(rng):
    n = 200
    farm, treated, weight = rng.integers(15, size=n), rng.binomial(1, 0.5, n), rng.normal(35, 6, n)
    mean = np.exp(3.5 - 0.8 * treated - 0.03 * weight + rng.normal(0, 0.6, 15)[farm])
    return {"farm": farm + 1, "treated": treated, "weight": weight, "eggs": rng.negative_binomial(2, 2 / (2 + mean))}


@simulator
def jolly_seber(rng):
    rows, animals, years, nights = 80, 50, 4, 10
    entry = rng.choice(years, animals, p=np.append(0.4, np.full(years - 1, 0.6 / (years - 1))))[:, None]
    alive = (entry <= np.arange(years)) & (np.arange(years) < entry + rng.geometric(0.25, (animals, 1)))
    y = np.zeros((rows, years), int)
    y[:animals] = rng.binomial(nights, alive * expit(rng.normal(-0.4, 0.7, (animals, 1))))
    y = y[np.argsort(~y.any(axis=1), kind="stable")]
    between = np.maximum.accumulate(y > 0, axis=1) & np.maximum.accumulate(y[:, ::-1] > 0, axis=1)[:, ::-1]
    return {"M": rows, "T": years, "K": nights, "y": y, "inits": {"z": between}}


@simulator
def dynamic_occupancy(rng):
    sites, visits, years = 60, 3, 5
    z = np.empty((sites, years), int)
    z[:, 0] = rng.binomial(1, 0.5, sites)
    for t in range(1, years):
        z[:, t] = rng.binomial(1, np.where(z[:, t - 1], 0.75, 0.25))
    wind = rng.normal(size=(sites, visits, years)).round(1)
    y = rng.binomial(1, z[:, None] * expit(-0.1 - 0.7 * wind)).astype(float)
    y[rng.random(y.shape) < 0.08] = np.nan
    return {"nsite": sites, "nvisit": visits, "nyear": years, "wind": wind, "y": y, "inits": {"z": np.ones_like(z)}}


@simulator
def community_occupancy(rng):
    sites, species = 40, 15
    forest, visits = rng.normal(size=sites), rng.integers(3, 7, sites)
    z = rng.binomial(1, expit(rng.normal(0, 1, species) + np.outer(forest, rng.normal(0.6, 0.8, species))))
    detections = rng.binomial(visits[:, None], z * expit(rng.normal(-0.3, 0.7, species)))
    survey = {"nsite": sites, "nspecies": species, "forest": forest, "visits": visits, "detections": detections}
    return survey | {"inits": {"z": np.ones_like(z)}}


@simulator
def multistate(rng):
    animals, occasions = 150, 6
    transition = [[0.56, 0.24, 0.2], [0.28, 0.42, 0.3], [0, 0, 1]]
    first = np.sort(rng.integers(occasions - 1, size=animals))
    y, start = np.full((2, animals, occasions), np.nan)
    for i in range(animals):
        state = rng.integers(2)
        y[i, first[i]] = state + 1
        for t in range(first[i] + 1, occasions):
            state = rng.choice(3, p=transition[state])
            seen = rng.random() < [0.7, 0.5, 0][state]
            y[i, t], start[i, t] = (state + 1, state + 1) if seen else (3, 1)
    return {"nind": animals, "nocc": occasions, "first": first + 1, "y": y, "inits": {"z": start}}


@simulator
def m_array(rng):
    years = 12
    frost, released = rng.normal(size=years - 1), rng.integers(60, 140, years - 1)
    survival = expit(0.4 - 0.4 * frost + rng.normal(0, 0.3, years - 1))
    marr = np.zeros((years - 1, years), int)
    for t in range(years - 1):
        cells = np.cumprod(survival[t:]) * 0.45 ** np.arange(years - 1 - t) * 0.55
        marr[t, t:] = rng.multinomial(released[t], [*cells, 1 - cells.sum()])
    return {"T": years, "frost": frost, "released": released, "marr": marr}


@simulator
def distance_sampling(rng):
    x = rng.uniform(0, 100, 160)
    x = x[rng.random(160) < np.exp(-0.5 * (x / 35) ** 2)]
    seen = np.r_[np.ones(len(x)), np.zeros(250)]
    transect = {"nseen": len(x), "nzero": 250, "halfwidth": 100, "seen": seen, "x": np.r_[x, np.full(250, np.nan)]}
    return transect | {"inits": {"real": seen}}


@simulator
def surplus_production(rng):
    years = 25
    harvest = np.interp(np.arange(years), [0, 12, years], [0.04, 0.33, 0.06])
    biomass = [1000.0]
    for rate in harvest[:-1]:
        biomass.append(biomass[-1] * (1 + 0.35 * (1 - biomass[-1] / 1000) - rate) * rng.lognormal(0, 0.05))
    return {"N": years, "C": harvest * biomass, "I": 0.02 * rng.lognormal(np.log(biomass), 0.1)}


@simulator
def local_level(rng):
    y = rng.normal(10 + rng.normal(0, 0.4, 210).cumsum(), 1)
    y[rng.random(210) < 0.05] = y[-10:] = np.nan
    return {"T": 210, "y": y}


@simulator
def change_point(rng):
    return {"n": 100, "accidents": rng.poisson(np.where(np.arange(100) < 42, 3.5, 1.1))}


@simulator
def diagnostic_tests(rng):
    population = np.repeat([1, 2], 150)
    ill = rng.binomial(1, np.where(population == 1, 0.15, 0.55))
    positive = rng.binomial(1, np.where(ill[:, None], [0.9, 0.75, 0.8], [0.1, 0.03, 0.15]))
    return {"N": 300, "population": population, "positive": positive}


@simulator
def markov_cohort(rng):
    usual = [[0.75, 0.17, 0.05, 0.03], [0.1, 0.65, 0.18, 0.07], [0.01, 0.09, 0.65, 0.25]]
    treated = [[0.86, 0.09, 0.03, 0.02], [0.18, 0.66, 0.11, 0.05], usual[2]]
    at_risk = rng.integers(60, 250, (2, 3))
    trial = {"S": 4, "alpha": np.ones(4), "at.risk": at_risk, "moves": rng.multinomial(at_risk, [usual, treated])}
    return trial | {"cycles": 20, "drug": [200, 1800], "mean.care": [300, 1500, 6000], "mean.utility": [0.9, 0.7, 0.4]}


@simulator
def factor_analysis(rng):
    factor = np.repeat([0, 1], 3)
    scores = rng.multivariate_normal([0, 0], [[1, 0.4], [0.4, 0.8]], 150)
    y = rng.normal(rng.uniform(2, 5, 6) + scores[:, factor] * [1, 0.8, 1.2, 1, 0.7, 1.1], 0.6)
    return {"N": 150, "factor": factor + 1, "zero": [0, 0], "R": np.eye(2), "y": y}


@simulator
def correlated_counts(rng):
    cover, lags = rng.normal(size=60), abs(np.arange(6)[:, None] - np.arange(6))
    effects = rng.multivariate_normal(np.zeros(6), 0.4 * 0.6**lags, 60)
    count = rng.poisson(np.exp(rng.uniform(0.5, 2, 6) + cover[:, None] * rng.normal(0, 0.4, 6) + effects))
    return {"sites": 60, "species": 6, "cover": cover, "R": np.eye(6), "count": count}


@simulator
def penalised_spline(rng):
    x = np.sort(rng.uniform(0, 10, 120))
    return {"n": 120, "K": 15, "knot": np.linspace(0.6, 9.4, 15), "x": x, "y": rng.normal(np.sin(x) + 0.2 * x, 0.35)}


@simulator
def two_way_anova(rng):
    variety, soil = rng.integers(5, size=150), rng.integers(4, size=150)
    cells = 30 + rng.normal(0, 3, (5, 1)) + rng.normal(0, 2, 4) + rng.normal(0, 1.2, (5, 4))
    return {"N": 150, "V": 5, "S": 4, "v": variety + 1, "s": soil + 1, "yield": rng.normal(cells[variety, soil], 2)}


@simulator
def beta_regression(rng):
    rainfall, grazed = rng.uniform(2, 9, 150), rng.binomial(1, 0.5, 150)
    mean, precision = expit(-1.5 + 0.3 * rainfall - 0.6 * grazed), np.exp(3 - 0.5 * grazed)
    cover = rng.beta(mean * precision, (1 - mean) * precision)
    return {"n": 150, "rainfall": rainfall, "grazed": grazed, "cover": cover}


@simulator
def tobit(rng):
    distance, urban, limit = rng.uniform(0, 8, 200), rng.binomial(1, 0.4, 200), rng.choice([0, 0.5], 200)
    logconc = rng.normal(1.8 - 0.4 * distance + 0.7 * urban, 0.9).round(3)
    detected = logconc > limit
    samples = {"n": 200, "distance": distance, "urban": urban, "limit": limit}
    return samples | {"detected": detected, "logconc": np.where(detected, logconc, np.nan)}


@simulator
def lasso(rng):
    design = (rng.normal(size=(80, 20)) + rng.normal(size=(80, 1))).round(2)
    return {"n": 80, "p": 20, "X": design, "y": rng.normal(3 + design[:, :4] @ [2, -1.5, 1, 0.5], 1.2)}


@simulator
def pharmacokinetics(rng):
    subject, time = np.repeat(np.arange(12), 8), np.tile([0.25, 0.5, 1, 2, 4, 8, 12, 24], 12)
    dose = rng.choice([200, 300, 400], 12)
    clearance, volume, excess = rng.lognormal([1, 3.4, 0.2], [0.3, 0.2, 0.4], (12, 3))[subject].T
    ke = clearance / volume
    curve = dose[subject] * (ke + excess) / (volume * excess) * np.exp(-ke * time) * -np.expm1(-excess * time)
    conc = rng.lognormal(np.log(curve), 0.12)
    return {"nsubject": 12, "nobs": 96, "dose": dose, "id": subject + 1, "time": time, "conc": conc}


@simulator
def signal_detection(rng):
    d, c = rng.normal(1.4, 0.5, 30), rng.normal(0.15, 0.3, 30)
    answers = {"hits": rng.binomial(40, ndtr(d / 2 - c)), "false.alarms": rng.binomial(60, ndtr(-d / 2 - c))}
    return {"people": 30, "signal.trials": 40, "noise.trials": 60} | answers


@simulator
def errors_in_variables(rng):
    x = rng.normal(2.3, 0.5, 80)
    y = rng.normal(1 + 1.8 * x, 0.35)
    err_x, err_y = rng.uniform(0.05, 0.2, 80), rng.uniform(0.1, 0.35, 80)
    return {"N": 80, "err.x": err_x, "err.y": err_y, "obs.x": rng.normal(x, err_x), "obs.y": rng.normal(y, err_y)}


@simulator
def gaussian_process(rng):
    x = np.sort(rng.uniform(0, 10, 30))
    covariance = np.exp(-0.5 * (np.subtract.outer(x, x) / 1.3) ** 2) + 0.25**2 * np.eye(30)
    return {"n": 30, "x": x, "y": rng.multivariate_normal(np.ones(30), covariance, method="cholesky")}


@simulator
def bivariate_meta(rng):
    diseased, healthy = rng.integers(20, 120, 20), rng.integers(50, 300, 20)
    accuracy = expit(rng.multivariate_normal(logit([0.8, 0.88]), [[0.5, -0.25], [-0.25, 0.6]], 20))
    tp, tn = rng.binomial([diseased, healthy], accuracy.T)
    return {"studies": 20, "diseased": diseased, "healthy": healthy, "tp": tp, "tn": tn}


def disease_map(rng):
    row, column = np.divmod(np.arange(140), 14)
    near = abs(row - row[:, None]) + abs(column - column[:, None]) == 1
    cluster = np.exp(-((row - 3) ** 2 + (column - 10) ** 2) / 10)
    risk = np.exp(0.8 * cluster - 0.3 * np.cos(column / 4) + rng.normal(0, 0.1, 140))
    expected = rng.lognormal(1.8, 0.8, 140).round(1)
    counts = {"expected": expected, "deaths": rng.poisson(expected * risk)}
    return {"n": 140, "adj": near.nonzero()[1] + 1, "num": near.sum(axis=1)} | counts


@simulator
def harvest(rng, years=15):
    size, sizes, bags = np.array([120, 280]), [], []
    hunted = expit(logit([[0.08], [0.14]]) + rng.normal(0, 0.3, years))
    for t in range(years):
        shot = rng.binomial(size, hunted[:, t])
        wintered = rng.binomial(size - shot, [0.65, 0.9])
        sizes.append(size.sum())
        bags.append(rng.binomial(shot, 0.7))
        size = np.array([rng.poisson(0.5 * wintered[1]), wintered.sum()])
    tagged, cows = rng.integers(20, 40, (2, years))
    tagged_shot = rng.binomial(tagged, hunted[1])
    return {
        "T": years,
        "guess": [120, 280],
        "bag": np.transpose(bags),
        "count": rng.normal(sizes, 30).round(),
        "tagged": tagged,
        "tagged.shot": tagged_shot,
        "tagged.alive": rng.binomial(tagged - tagged_shot, 0.9),
        "cows": cows,
        "calves": rng.poisson(0.5 * cows),
    }


def plain(value):
    """Nested lists of short numbers, with None where a value is missing."""
    if np.ndim(value):
        return [plain(item) for item in value]
    number = round(float(value), 3)
    return None if np.isnan(number) else int(number) if number.is_integer() else number


def write(path, variables):
    lines = [f' "{name}": {json.dumps(plain(value), separators=(",", ":"))}' for name, value in variables.items()]
    path.write_text("{\n" + ",\n".join(lines) + "\n}\n")


def main():
    for name, simulate in SIMULATORS.items():
        # Seeding by name keeps the other models' data as they are when one is added.
        data = simulate(np.random.default_rng(zlib.crc32(name.encode())))
        if inits := data.pop("inits", None):
            write(MODELS / f"{name}.inits.json", inits)
        write(MODELS / f"{name}.json", data)
    write_dump(disease_map(np.random.default_rng(1)), MODELS / "disease_map.R")


if __name__ == "__main__":
    main()
