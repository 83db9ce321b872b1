"""Trees are compared with those of fully bracketed texts, or in a Lisp-like form."""

import pytest

from pyjags_lite.errors import ModelError
from pyjags_lite.syntax import MAX_NESTING, MAX_TEXT, ast, parse, parse_target


def shown(node):
    match node:
        case None:
            return "_"
        case ast.Number(value):
            return f"{value:g}"
        case ast.Name(name) | ast.Target(name, None):
            return name
        case ast.Index(base, subscripts):
            return f"{shown(base)}[{','.join(map(shown, subscripts))}]"
        case ast.Target(name, subscripts):
            return f"{name}[{','.join(map(shown, subscripts))}]"
        case ast.Call(name, arguments, keywords):
            return f"({' '.join([name, *map(shown, arguments), *(f'{k}={shown(v)}' for k, v in keywords)])})"
        case ast.Chain(first, rest):
            return "{" + shown(first) + "".join(f" {operator} {shown(term)}" for operator, term in rest) + "}"
        case ast.Deterministic(target, value, link):
            return f"{link + ' ' if link else ''}{shown(target)} <- {shown(value)}"
        case ast.Stochastic(target, distribution, bounds):
            limits = f" {bounds.kind} {shown(bounds.lower)} {shown(bounds.upper)}" if bounds else ""
            return f"{shown(target)} ~ {shown(distribution)}{limits}"
        case ast.Loop(counter, values, body):
            return f"for {counter} {shown(values)} <{shown(body)}>"
    return "; ".join(map(shown, node))


def value(text, **options):
    return parse(f"model {{ z <- {text} }}", **options).model[0].value


@pytest.mark.parametrize(
    ("text", "tree"),
    [
        ("2^3**2", "(^ 2 (^ 3 2))"),
        ("-2^-2*4", "{(- (^ 2 (- 2))) * 4}"),
        ("--3", "(- (- 3))"),
        ("a + + b", "{a + b}"),
        ("-1:2", "(: (- 1) 2)"),
        ("8-4+2*3/x", "{8 - 4 + {2 * 3 / x}}"),
        ("u/u%*%u%%2%/%3", "{u / {u %*% u %% 2 %/% 3}}"),
        ("1+1 == 2", "(== {1 + 1} 2)"),
        ("a < -1", "(< a (- 1))"),
        ("a || b && c", "(|| a (&& b c))"),
        ("a && b && c", "(&& (&& a b) c)"),
        ("!a != b && c", "(&& (! (!= a b)) c)"),
        ("c(5., .5, 1.E-2, 007, 1e3)", "(c 5 0.5 0.01 7 1000)"),
        ("x [ , g[i], ]", "x[_,g[i],_]"),
        ("x[]", "x[_]"),
        ("dim(X)[1]", "(dim X)[1]"),
        ("exp\n(1)\n - 2", "{(exp 1) - 2}"),
        ("1 /* + 10 */ + 2 # + 3 }\n", "{1 + 2}"),
        ("T + I + C + for + if + in + x.1._", "{T + I + C + for + if + in + x.1._}"),
    ],
)
def test_expressions(text, tree):
    assert shown(value(text)) == tree


@pytest.mark.parametrize(
    ("text", "tree"),
    [
        ("a <- 1 b = a == 2;; c <- 3;", "a <- 1; b <- (== a 2); c <- 3"),
        ("logit(p[i,]) <- x", "logit p[i,_] <- x"),
        ("b ~ dflat()", "b ~ (dflat)"),
        ("y ~ dnorm(0, 1)T(0,) T <- 2", "y ~ (dnorm 0 1) T 0 _; T <- 2"),
        ("y ~ dnorm(0, 1)\n I(,) log(x) <- 1", "y ~ (dnorm 0 1) I _ _; log x <- 1"),
        ("y ~ dexp(m) C(C[i], T)", "y ~ (dexp m) C C[i] T"),
        ("y ~ dnorm(0, 1) %_% T(, 2)", "y ~ (dnorm 0 1) T _ 2"),
        ("y ~ T(dnorm(0, sd = 2), 0, )", "y ~ (dnorm 0 sd=2) T 0 _"),
        ("var <- model[i] data ~ dbern(var)", "var <- model[i]; data ~ (dbern var)"),
        ("for (c in c(1, 2)) { a[c] <- 1 }; for (i in n) {}", "for c (c 1 2) <a[c] <- 1>; for i n <>"),
        ("for (i in 1:2) a[i] <- 1 { b <- 2 }", "for i (: 1 2) <a[i] <- 1>; b <- 2"),
        ("a <- 1 # caf\u00e9\r b <- 2\r\n\u00a0c <- 3", "a <- 1; b <- 2; c <- 3"),
        ("", ""),
    ],
)
def test_statements(text, tree):
    assert shown(parse(f"model {{ {text} }}").model) == tree


@pytest.mark.parametrize(
    "before", ["", "\ufeff", "# data {\n", "Rats: a normal model\n\nY ~ Normal(m, t), it's said.\n"]
)
def test_blocks(before):
    program = parse(before + "var data[n + 1], B[2, n], model;\ndata { m <- 1 };\nmodel;\n{ a <- m }; # end")
    assert [shown(part) for part in (program.declarations, program.data, program.model)] == [
        "data[{n + 1}]; B[2,n]; model",
        "m <- 1",
        "a <- m",
    ]
    assert program.trailer is None


def test_document_keeps_its_trailer_and_line_numbers():
    program = parse(
        "The model, \u201cas run\u201d:\n\nmodel {\n  a ~ dnorm(0, 1) T(0,)\n}\u2192 Data\nlist(\nN = 1)", "m.txt"
    )
    assert program.trailer.text == "\u2192 Data list( N = 1)"
    span = program.model[0].span
    assert (span.source.name, span.line, span.text) == ("m.txt", 4, "a ~ dnorm(0, 1) T(0,)")


@pytest.mark.parametrize(
    ("text", "jags", "winbugs", "places"),
    [
        ("w[1:k-1]", "w[(1:k)-1]", "w[1:(k-1)]", ["1:k-1"]),
        ("a+1 : b", "a+(1:b)", "(a+1):b", ["a+1 : b"]),
        ("1:2*k-1", "(1:2)*k-1", "1:(2*k-1)", ["1:2*k-1"]),
        ("c(1:n/2, (a):(b)+1)", "c((1:n)/2, (a:b)+1)", "c(1:(n/2), a:(b+1))", ["1:n/2", "(a):(b)+1"]),
        ("x[1:k-1] + 2", "x[(1:k)-1] + 2", "x[1:(k-1)] + 2", ["1:k-1"]),
        ("(1:k)-1 + sum(x[1:(k-1)]) - x[-1:2^2]", None, None, []),
    ],
)
def test_the_two_readings_of_a_range(text, jags, winbugs, places):
    for ranges, bracketed in (("jags", jags), ("winbugs", winbugs)):
        program = parse(f"model {{ z <- {text} }}", ranges=ranges)
        assert program.model[0].value == value(bracketed or text)
        assert [span.text for span in program.ambiguous_ranges] == places


@pytest.mark.parametrize(
    ("text", "words", "at", "line"),
    [
        ("model {\n for (i in 1:2) {\n  a[i] <- 1\n b <- 2\n}", "{ is never closed", "{", 2),
        ("model {\n a <- 1", "{ is never closed", "{", 1),
        ("model {\n a ~ dnorm(0, 1\n b <- 2 }", "Add ) before b on line 3", "(", 2),
        ("model { a <- exp(x[1) }", "Add ] before )", "[", 1),
        ("model { a <- (1 + 2)) }", "closes nothing", ")", 1),
        ("model { a <- 1 }\n}", "closes nothing", "}", 2),
        ("model { a <- 1 }\n y ~ dnorm(a, 1)\n}", "ends with the } on line 1", "y ~", 2),
        ("model { a <- 1 } b = 2", "after the model", "b =", 1),
        ("model { a <- 1 }\ndata { b <- 1 }", "after the model", "data {", 2),
        ("b <- 2\nmodel { a <- b }", "before the model", "b <-", 1),
        ("Data { }\nmodel { a <- b }", "before the model", "Data", 1),
        ("model { a <- 1 }\nOr:\nmodel { a <- 2 }", "more than one model", "model {", 3),
        ("MODEL { a <- 1 }", "lower case", "MODEL", 1),
        ("model rats;\n{ a <- 1 }", "followed by {", "model", 1),
        ("a <- 1", "no model block", "a", 1),
        ("model { a < b }", "cannot define", "<", 1),
        ("model { a <- 1 < 2 < 3 }", "a < b && b < c", "<", 1),
        ("model { a <- 1:2:3 }", "one colon", ":", 1),
        ("model { a ~ 2 * dnorm(0, 1) }", "followed by a distribution", "2", 1),
        ("model { a ~ dnorm }", "followed by a distribution", "dnorm", 1),
        ("model { a <- exp(b) T(0,) }", "only follow a distribution", "T", 1),
        ("model { a ~ dnorm(0, 1) T(0) }", "need their comma", ")", 1),
        ("model { a ~ dnorm(0, ) }", "value is missing", ")", 1),
        ("model { a ~ dnorm(0 1) }", "comma", "1", 1),
        ("model { a <- b c\n d <- 1 }", "operator is missing", "c", 1),
        ("model { a <- 2x\n d <- 1 }", "Write *", "x", 1),
        ("model { a <- 1 + }", "+ must be followed by a value", "}", 1),
        ("model { a <- step(x<-1) }", "space after <", "<-", 1),
        ("model { a <- step(x[1] = 1) }", "write ==", "=", 1),
        ("model { a <- \u22121 }", "plain minus", "\u2212", 1),
        ("model { \u03bc <- 1 }", "GREEK SMALL LETTER MU", "\u03bc", 1),
        ("model { a <- 'b' }", "no strings", "'", 1),
        ("model { a <- 1 // note\n }", "Start a comment with #", "/", 1),
        ("model { // note\n }", "Start a comment with #", "/", 1),
        ("model { a <- 1 /* note }", "comment is never closed", "/*", 1),
        ("model { for i in 1:2 { } }", "for (i in 1:n)", "i", 1),
        ("model { for (i = 1:2) { } }", "for (i in 1:n)", "=", 1),
        ("model { a ~ dnorm(0, sd = 1, sd = 2) }", "sd twice", "sd", 1),
        ("model { x(i, j) <- 3 }", "x[i, j]", "x", 1),
    ],
)
def test_mistakes_are_named(text, words, at, line):
    with pytest.raises(ModelError) as caught:
        parse(text)
    assert words in str(caught.value)
    assert (caught.value.span.text, caught.value.span.line) == (at, line)


NESTINGS = {
    "brackets": lambda n: f"z <- {'(' * n}1{')' * n}",
    "calls": lambda n: f"z <- {'exp(' * n}1{')' * n}",
    "subscripts": lambda n: f"z <- {'g[' * n}1{']' * n}",
    "repeated subscripts": lambda n: f"z <- g{'[1]' * n}",
    "Horner's rule": lambda n: f"z <- {'a + x * (' * n}1{')' * n}",
    "powers": lambda n: f"z <- {'2^' * n}2",
    "signs": lambda n: f"z <- {'-' * n}x",
    "negations": lambda n: f"z <- {'!' * n}x",
    "loops": lambda n: f"{'for (i in 1:2) {' * n} z <- 1 {'}' * n}",
    "loops without braces": lambda n: f"{'for (i in 1:2) ' * n} z <- 1",
}


@pytest.mark.parametrize("kind", NESTINGS)
def test_nesting_limit(kind):
    assert len(parse(f"model {{ {NESTINGS[kind](200)} }}").model) == 1
    for levels in (MAX_NESTING + 1, 100_000):
        with pytest.raises(ModelError, match=f"more than {MAX_NESTING} levels"):
            parse(f"model {{ {NESTINGS[kind](levels)} }}")


def test_long_expressions_stay_shallow():
    assert len(value("+".join("a" * 3000)).rest) == 2999
    assert shown(value("&&".join("a" * 3000))).count("a") == 3000


def test_text_limit():
    assert len(parse("model {" + "# a remark\n" * 1000 + " " * 10_000_000 + "a <- 1 }").model) == 1
    with pytest.raises(ModelError, match="limit"):
        parse(" " * (MAX_TEXT + 1))


@pytest.mark.parametrize(("text", "tree"), [("b", "b"), (" b[2, 1:3]", "b[2,(: 1 3)]"), ("data[,1]", "data[_,1]")])
def test_targets(text, tree):
    assert shown(parse_target(text)) == tree


@pytest.mark.parametrize("text", ["", "b[", "a b", "a,b", "1", "b]", "b$c"])
def test_bad_targets(text):
    with pytest.raises(ModelError, match="does not name a variable"):
        parse_target(text)
