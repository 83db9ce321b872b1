"""The first lecture's weather data, which are not ours to ship: read, downloaded or simulated."""

from __future__ import annotations

import logging
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np
from scipy.special import expit

from ..errors import ModelError
from ..files import Dataset, load_data
from ..files.disk import PathLike
from ..files.entries import Entry

if TYPE_CHECKING:
    import pandas as pd

URL = "https://vincentarelbundock.github.io/Rdatasets/csv/bayesrules/weather_perth.csv"
DAYS = 280
TIMEOUT = 5.0
_CREDIT = "Australian Bureau of Meteorology, through the R package bayesrules"
_SLIDES_ALPHA, _SLIDES_BETA = -5.11, 0.0555
_ANSWERS = {"yes": 1, "y": 1, "true": 1, "1": 1, "no": 0, "n": 0, "false": 0, "0": 0}


@dataclass(frozen=True, eq=False)
class Weather:
    """`days` has `humidity9am`, `raintomorrow` (1 or 0) and perhaps `day_of_year`. `source` is a sentence."""

    days: pd.DataFrame
    source: str
    simulated: bool = False


def perth_weather(file: PathLike | None = None, offline: bool = False) -> Weather:
    """The first 280 days of `weather_perth`: from `file`, or else downloaded once and cached.

    With no file, and `offline` or a failed download, they are simulated from the slides' estimates.
    """
    if file is not None:
        days = _read(file)
        short = f" The slides use {DAYS}, so their figures will differ." * (len(days) < DAYS)
        return Weather(days, f"Perth's data are the first {len(days)} days in {Path(file).name}.{short}")
    if offline:
        return _simulated("this run is offline")
    try:
        return Weather(_download(), f"Perth's data are the first {DAYS} days of weather_perth ({_CREDIT}).")
    except OSError as error:
        return _simulated(f"the download failed ({type(error).__name__})")
    except ModelError:
        return _simulated("the download was not the expected table")


def _download() -> pd.DataFrame:
    import pooch

    logger = pooch.get_logger()
    level = logger.level
    logger.setLevel(logging.WARNING)
    try:
        downloader = pooch.HTTPDownloader(timeout=TIMEOUT)
        file = Path(pooch.retrieve(URL, None, "weather_perth.csv", pooch.os_cache("pyjags-lite"), None, downloader))
    finally:
        logger.setLevel(level)
    try:
        if len(days := _read(file)) < DAYS:
            raise ModelError(f"{file} has only {len(days)} days.")
    except ModelError:
        file.unlink()  # such as a network's sign-in page, which must not stay in the cache
        raise
    return days


def _simulated(reason: str) -> Weather:
    import pandas as pd

    rng = np.random.default_rng(0)
    humidity = np.sort(np.ceil(10 + 90 * rng.beta(3.2, 2.3, DAYS)))
    chance = expit(_SLIDES_ALPHA + _SLIDES_BETA * humidity)
    # Systematic sampling gives each day its own chance of rain, and the whole set little luck to bend the curve.
    rain = np.diff(np.floor(np.cumsum([rng.random(), *chance])))
    days = pd.DataFrame(rng.permutation(np.c_[humidity, rain]).astype(int), columns=["humidity9am", "raintomorrow"])
    source = f"Perth's data are SIMULATED from the slides' estimates, because {reason}, so results differ from theirs."
    return Weather(days, source, simulated=True)


def _read(file: PathLike) -> pd.DataFrame:
    import pandas as pd

    table, columns = load_data(file), {}
    if (day := _column(table, "day_of_year", file)) and not day.fault:
        columns["day_of_year"] = np.ravel(day.values)[:DAYS]  # type: ignore[arg-type]
    for name, convert in ("humidity9am", _percentages), ("raintomorrow", _answers):
        if (column := _column(table, name, file)) is None:
            hint = f"It needs humidity9am and raintomorrow, and has {', '.join(list(table.entries)[:30])}."
            raise ModelError(f"{file} has no column {name}.", hint=hint)
        if column.fault and (column.values is None or convert is _percentages):
            raise ModelError(column.fault.message, hint=f"Give {name} one value a day.")
        cells = np.ravel(column.values)[:DAYS]  # type: ignore[arg-type]
        columns[name], rule = convert(cells)
        if len(bad := np.flatnonzero(np.isnan(columns[name]))):
            found = "missing" if pd.isna(cell := cells.tolist()[bad[0]]) else f"{cell!r:.40}"
            raise ModelError(f"{name} is {found} in data row {bad[0] + 1} of {file}, but it must be {rule}.")
    if len({len(values) for values in columns.values()}) > 1:
        raise ModelError(f"The columns of {file} differ in length.")
    if columns["humidity9am"].max() <= 1:
        raise ModelError(f"humidity9am is never above 1 in {file}.", hint="Write it as a percentage, from 0 to 100.")
    return pd.DataFrame(columns).apply(lambda values: values.astype(int) if (values % 1 == 0).all() else values)


def _column(table: Dataset, name: str, file: PathLike) -> Entry | None:
    """Whatever its letter case and punctuation: the Bureau's own files say RainTomorrow."""

    def plain(heading: str) -> str:
        return "".join(filter(str.isalnum, heading)).lower()

    found = [column for heading, column in table.entries.items() if plain(heading) == plain(name)]
    if len(found) > 1:
        raise ModelError(f"{file} has both {found[0].name} and {found[1].name}.", hint="Remove one.")
    return found[0] if found else None


def _percentages(cells: np.ndarray) -> tuple[np.ndarray, str]:
    return np.where((cells >= 0) & (cells <= 100), cells, np.nan), "a percentage, from 0 to 100"


def _answers(cells: np.ndarray) -> tuple[np.ndarray, str]:
    words = (str(cell).strip().lower().removesuffix(".0") for cell in cells.tolist())
    return np.array([_ANSWERS.get(word, np.nan) for word in words], dtype=float), "Yes or No"
