"""The commands of a JAGS terminal script. Fields that JAGS writes as options, `thin(2)`, have the options' names."""

from __future__ import annotations

from dataclasses import dataclass, field

from ..errors import ModelError, Span
from ..syntax.ast import Target

MODULES = ("basemod", "bugs", "dic", "glm", "lecuyer", "mix", "msm")  # JAGS's own, which are always present


def require_module(name: str) -> None:
    if name not in MODULES:
        raise ModelError(f"There is no module {name}.", hint=f"These are always loaded: {', '.join(MODULES)}.")


@dataclass(frozen=True)
class Command:
    span: Span = field(compare=False, repr=False, kw_only=True)


@dataclass(frozen=True)
class Load(Command):
    """`load glm`"""

    module: str


@dataclass(frozen=True)
class Unload(Command):
    """`unload glm`"""

    module: str


@dataclass(frozen=True)
class ModelIn(Command):
    """`model in FILE`"""

    path: str


@dataclass(frozen=True)
class ModelClear(Command):
    """`model clear`"""


@dataclass(frozen=True)
class DataIn(Command):
    """`data in FILE`"""

    path: str


@dataclass(frozen=True)
class DataTo(Command):
    """`data to FILE`"""

    path: str


@dataclass(frozen=True)
class DataClear(Command):
    """`data clear`"""


@dataclass(frozen=True)
class Compile(Command):
    """`compile, nchains(3)`"""

    nchains: int = 1


@dataclass(frozen=True)
class ParametersIn(Command):
    """`parameters in FILE, chain(2)`, or `inits in`. With no chain, the values go to every chain."""

    path: str
    chain: int | None = None


@dataclass(frozen=True)
class ParametersTo(Command):
    """`parameters to FILE, chain(2)`"""

    path: str
    chain: int = 1


@dataclass(frozen=True)
class Initialize(Command):
    """`initialize`"""


@dataclass(frozen=True)
class Adapt(Command):
    """`adapt 1000`, or `forceadapt`. `by` sets only how often progress is shown."""

    iterations: int
    by: int | None = None


@dataclass(frozen=True)
class AutoAdapt(Adapt):
    """`autoadapt 1000`, which ends as soon as the samplers are chosen."""


@dataclass(frozen=True)
class Update(Command):
    """`update 1000, by(100)`"""

    iterations: int
    by: int | None = None


@dataclass(frozen=True)
class Monitor(Command):
    """`monitor b[1:2], thin(2), type(mean)`. The type is trace, mean or variance."""

    target: Target
    thin: int = 1
    type: str = "trace"


@dataclass(frozen=True)
class MonitorClear(Command):
    """`monitor clear b`"""

    target: Target
    type: str = "trace"


@dataclass(frozen=True)
class MonitorsTo(Command):
    """`monitors to FILE, type(mean)`"""

    path: str
    type: str = "trace"


@dataclass(frozen=True)
class Coda(Command):
    """`coda b, stem(out)`. The target is None for `coda *`."""

    target: Target | None
    stem: str = "CODA"


@dataclass(frozen=True)
class SamplersTo(Command):
    """`samplers to FILE`"""

    path: str


@dataclass(frozen=True)
class ListModules(Command):
    """`list modules`"""


@dataclass(frozen=True)
class ListFactories(Command):
    """`list factories, type(sampler)`. The type is sampler, monitor or rng."""

    type: str = "sampler"


@dataclass(frozen=True)
class SetFactory(Command):
    """`set factory "bugs::Conjugate" off, type(sampler)`"""

    name: str
    active: bool
    type: str = "sampler"


@dataclass(frozen=True)
class SetSeed(Command):
    """`set seed 1`"""

    seed: int


@dataclass(frozen=True)
class Run(Command):
    """`run FILE`"""

    path: str


@dataclass(frozen=True)
class ChangeFolder(Command):
    """`cd FOLDER`"""

    path: str


@dataclass(frozen=True)
class ShowFolder(Command):
    """`pwd`"""


@dataclass(frozen=True)
class ListFolder(Command):
    """`dir`"""


@dataclass(frozen=True)
class Exit(Command):
    """`exit`"""
