import pytest

from pyjags_lite.errors import ModelError
from pyjags_lite.files import commands as c
from pyjags_lite.files import parse_script
from pyjags_lite.syntax import parse_target

B = parse_target("b")
LINES = {
    "load dic": (c.Load, "dic"),
    "unload glm": (c.Unload, "glm"),
    'model in "my #1.bug"': (c.ModelIn, "my #1.bug"),
    "model clear": (c.ModelClear,),
    "data in ../a-b/data.R": (c.DataIn, "../a-b/data.R"),
    "data to data": (c.DataTo, "data"),
    "data clear": (c.DataClear,),
    "compile": (c.Compile, 1),
    "compile, nchains(3)": (c.Compile, 3),
    "inits in i.R": (c.ParametersIn, "i.R", None),
    "parameters in i.R,chain( 2 )": (c.ParametersIn, "i.R", 2),
    "parameters to 'o.R'": (c.ParametersTo, "o.R", 1),
    "initialize": (c.Initialize,),
    "adapt 0": (c.Adapt, 0),
    "update 1e+05, by(100)": (c.Update, 100_000, 100),
    "monitor settings": (c.Monitor, parse_target("settings")),
    "monitor set b[1:2, 2], thin(5) type(mean)": (c.Monitor, parse_target("b[1:2,2]"), 5, "mean"),
    "monitor clear b": (c.MonitorClear, B),
    "coda *": (c.Coda, None, "CODA"),
    'coda b, stem("out (1)/a")': (c.Coda, B, "out (1)/a"),
    "coda *, stem(sim.1/CODA)": (c.Coda, None, "sim.1/CODA"),
    "samplers to s.txt": (c.SamplersTo, "s.txt"),
    "list modules": (c.ListModules,),
    "list factories, type(rng)": (c.ListFactories, "rng"),
    'set factory "bugs::Conjugate" off, type(sampler)': (c.SetFactory, "bugs::Conjugate", False, "sampler"),
    "set seed 4": (c.SetSeed, 4),
    "run more.cmd": (c.Run, "more.cmd"),
    "cd ..": (c.ChangeFolder, ".."),
    "pwd": (c.ShowFolder,),
    "dir": (c.ListFolder,),
    "exit": (c.Exit,),
}


@pytest.mark.parametrize("end", ["\n", "\r\n\r\n", " # note\n", " /* a\nb */\n"])
def test_every_command(end):
    commands = parse_script(end + end.join(LINES))
    assert commands == [kind(*fields, span=None) for kind, *fields in LINES.values()]
    assert [command.span.text for command in commands] == list(LINES)


@pytest.mark.parametrize(
    ("line", "words"),
    [
        ("updat 10", "Did you mean update?"),
        ("update", "not complete"),
        ("update 1.5", "whole number"),
        ("update 1e999", "whole number"),
        ("model m.bug", "model in FILE"),
        ("monitor a, b", "one name a line"),
        ("monitor a[1 2]", "does not name a variable"),
        ("monitor a, thin(0)", "from 1"),
        ("monitor a, type(median)", "trace, mean, variance"),
        ("compile, chains(2)", "It has nchains"),
        ("/* open", "never closed"),
    ],
)
def test_mistakes_are_named(line, words):
    with pytest.raises(ModelError) as caught:
        parse_script(f"pwd\n{line}\nexit", "a.cmd")
    assert words in str(caught.value)
    assert "a.cmd, line 2" in str(caught.value)
