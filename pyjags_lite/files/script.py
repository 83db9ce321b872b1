"""Parse a JAGS terminal script into commands."""

from __future__ import annotations

import re
from dataclasses import MISSING, fields
from typing import Any

from lark import Token, Tree, UnexpectedInput

from ..errors import ModelError, Source, Span, did_you_mean
from ..syntax import grammar, parse_target
from ..syntax.tokens import extent
from . import commands

_COMMANDS: dict[str, type[commands.Command]] = {
    "load": commands.Load,
    "unload": commands.Unload,
    "model_in": commands.ModelIn,
    "model_clear": commands.ModelClear,
    "data_in": commands.DataIn,
    "data_to": commands.DataTo,
    "data_clear": commands.DataClear,
    "compile": commands.Compile,
    "parameters_in": commands.ParametersIn,
    "parameters_to": commands.ParametersTo,
    "initialize": commands.Initialize,
    "adapt": commands.Adapt,
    "autoadapt": commands.AutoAdapt,
    "update": commands.Update,
    "monitor": commands.Monitor,
    "monitor_clear": commands.MonitorClear,
    "monitors_to": commands.MonitorsTo,
    "coda": commands.Coda,
    "samplers_to": commands.SamplersTo,
    "list_modules": commands.ListModules,
    "list_factories": commands.ListFactories,
    "set_factory": commands.SetFactory,
    "set_seed": commands.SetSeed,
    "run": commands.Run,
    "cd": commands.ChangeFolder,
    "pwd": commands.ShowFolder,
    "dir": commands.ListFolder,
    "exit": commands.Exit,
}
_USAGE = {
    "load": "load MODULE",
    "unload": "unload MODULE",
    "model": "model in FILE, or model clear",
    "data": "data in FILE, data to FILE, or data clear",
    "compile": "compile, nchains(N)",
    "parameters": "parameters in FILE, chain(N), or parameters to FILE, chain(N)",
    "inits": "inits in FILE, chain(N)",
    "initialize": "initialize",
    "adapt": "adapt N",
    "forceadapt": "forceadapt N",
    "autoadapt": "autoadapt N",
    "update": "update N, by(M)",
    "monitor": "monitor NAME, thin(N), type(trace), with one name a line, or monitor clear NAME",
    "monitors": "monitors to FILE, type(trace)",
    "coda": "coda *, stem(NAME)",
    "samplers": "samplers to FILE",
    "list": "list modules, or list factories, type(sampler)",
    "set": 'set seed N, or set factory "NAME" off, type(sampler)',
    "run": "run FILE",
    "cd": "cd FOLDER",
    "pwd": "pwd",
    "dir": "dir",
    "exit": "exit",
}
_ARGUMENTS = {"NAME", "FILE", "NUMBER", "TARGET", "STAR", "SWITCH"}
_MAX_COUNT = 2**53


def parse_script(text: str, name: str = "") -> list[commands.Command]:
    """The commands of a script, in order. `name` is the file name that errors show."""
    source = Source(text.replace("\r\n", "\n").replace("\r", "\n"), name)
    try:
        tree = grammar.load("script", None, "script", lexer="contextual").parse(source.text + "\n")
    except UnexpectedInput as error:
        raise _syntax_error(source, min(error.pos_in_stream or 0, len(source.text))) from None
    return [_command(source, line) for line in tree.children if isinstance(line, Tree)]


def _syntax_error(source: Source, position: int) -> ModelError:
    text = source.text
    start = max(text.rfind("\n", 0, position), text.rfind(";", 0, position)) + 1
    rest = re.split(r"\s", text[position : position + 100], maxsplit=1)[0]
    span = Span(source, position, position + len(rest))
    if rest.startswith("/*"):
        return ModelError("This comment is never closed.", span, "End it with */.")
    word = re.split(r"[\s,]", text[start : position + 100].strip(), maxsplit=1)[0]
    if word not in _USAGE:
        hint = did_you_mean(word, _USAGE) or f"The commands are {', '.join(_USAGE)}."
        return ModelError(f"{word[:100]} is not a command.", span, hint)
    problem = f"Did not expect {span.text} in this command." if rest else "This command is not complete."
    return ModelError(problem, span, f"Write {_USAGE[word]}.")


def _command(source: Source, line: Tree[Token]) -> commands.Command:
    kind = _COMMANDS[line.data]
    word, *tokens = line.scan_values(lambda value: isinstance(value, Token))
    arguments = [_argument(token, Span(source, *extent(token))) for token in tokens if token.type in _ARGUMENTS]
    options = dict(_option(kind, token, Span(source, *extent(token))) for token in tokens if token.type == "OPTION")
    return kind(*arguments, **options, span=Span(source, extent(word)[0], extent([word, *tokens][-1])[1]))


def _argument(token: Token, span: Span) -> Any:
    match token.type:
        case "NUMBER":
            return _count(token, span, least=0)
        case "TARGET":
            try:
                return parse_target(token.value)
            except ModelError as error:
                raise ModelError(error.message, span, error.hint) from None
        case "STAR":
            return None
        case "SWITCH":
            return token == "on"
    if token.startswith('<"'):
        return token[2:-2]
    return token[1:-1] if token[0] in "\"'" else token.value


def _option(kind: type[commands.Command], token: Token, span: Span) -> tuple[str, Any]:
    name, _, value = (part.strip() for part in token[:-1].partition("("))
    known = [field.name for field in fields(kind) if field.default is not MISSING]
    if name not in known:
        raise ModelError(f"This command has no option {name[:100]}.", span, f"It has {' and '.join(known)}.")
    value = value.strip("\"'")
    if name == "type":
        is_monitor = kind in (commands.Monitor, commands.MonitorClear, commands.MonitorsTo)
        types = ("trace", "mean", "variance") if is_monitor else ("sampler", "monitor", "rng")
        if value not in types:
            raise ModelError(f"The type must be one of {', '.join(types)}.", span)
    return name, value if name in ("type", "stem") else _count(value, span, least=int(name != "by"))


def _count(text: str, span: Span, least: int) -> int:
    number = float(text) if re.fullmatch(r"[0-9]+(\.[0-9]*)?([eE]\+?[0-9]+)?", text) else -1.0
    if not (least <= number <= _MAX_COUNT and number.is_integer()):
        raise ModelError(f"This must be a whole number from {least} to {_MAX_COUNT:,}.", span)
    return int(number)
