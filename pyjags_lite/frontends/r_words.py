"""Messages that were written for Python's users, in R's terms."""

import re

_ARGUMENT = re.compile(r"\b(?:n_(?:iter|burnin|thin|chains|jobs|adapt)|max_time|target_(?:ess|rhat))\b")
_APPENDING = re.compile(r"fit\.update\(\d+\) or ")
_RECODING = re.compile(r"(?<=To number its labels from 1):\n.*")


def in_r_terms(text: str) -> str:
    text = _RECODING.sub(", make it a factor.", _APPENDING.sub("", text))
    return _ARGUMENT.sub(lambda name: name[0].replace("_", "."), text)
