"""Damage model files and write nonsense formulas, under caps on time and memory.

Each case must end in a working model or in one of glmstats' own errors. Case i depends on i alone.
The files are of every format version. `load` may only call one damaged, or ask for an object.

    python -m validation.fuzz files 0 50000
    python -m validation.fuzz formulas 0 50000
"""

import copy
import json
import random
import re
import resource
import signal
import sys
import tempfile
import time
import traceback
import warnings
from collections import Counter
from pathlib import Path

import numpy as np
import pandas as pd

import glmstats as gs
from glmstats.formula.functions import ATTRIBUTES, LIBRARY, METHODS, PROVIDED
from glmstats.saving.files import ModelFileError, checksum
from glmstats.saving.values import NotHandedError
from tests.saving.models import CONTEXT, DATA, X

SECONDS, BYTES = 10, 3 * 2**30
FILES = sorted(Path(__file__).parents[1].glob("tests/saving/*/*.model.json"))
ONE_FACTOR = [file for file in FILES if file.name == "power.model.json"]
INTERNALS = re.compile(r"ufunc|dtype|Token|ASTNode|formulaic|<locals>|object at 0x|__\w+__|ndarray")

COLUMNS = ["x", "z", "g", "h", "f", "event", "day", "grade", "`dose 剂量`", "Q('x')"]
LITERALS = [
    *["0", "1", "2", "3", "-1", "0.5", "10**9", "1e308", "9**9", "2**70", "True", "None", "Inf"],
    *["'a'", "''", "'(0, 9]'", "'%999999999d'", "'U999999999'", "'category'", "'2024-01-05'"],
    *["[0, 1, 2]", "[]", "['a', 'b']", "[[1, 0], [0, 1], [1, 1]]", "(1, 'a')", "{'a': [1, 2, 3]}"],
    *["float", "str", "int", "Sum", "np.log", "b'a'", "1j", "...", "c(-9, 0, 9)"],
]
FUNCTIONS = [
    *(name for name, value in PROVIDED.items() if callable(value) and name != "contr"),
    *("I", "I", "C", "offset", "round", "int", "str", "max", "pd.cut", "pd.qcut", "np.where"),
    *("np.clip", "np.isin", "np.interp", "np.digitize", "np.power", "np.quantile", "contr.custom"),
]
KEYWORDS = ["df", "degree", "knots", "levels", "labels", "raw", "out", "right", "precision", "axis"]
OPERATORS = [*"+-*/%&|<>^", "**", "//", "==", "!=", "%in%", "and", "<<", "@"]
MARKS = [*"+-*/:^()[]{}~|.,`'\"!%$=\\\n\0 ", "**", "%in%", "0", "1", "2", "é", "lambda", "if"]
ODD = [
    *[
        None,
        True,
        False,
        0,
        1,
        -1,
        2,
        10**9,
        10**30,
        -(10**400),
        0.5,
        1e308,
        "",
        "x",
        "\0",
        "\ud800",
    ],
    *[[], {}, [[]], [0], ["x"], {"float": "nan"}, {"float": "inf"}, {"tuple": []}, {"dict": []}],
    *[{"array": ["f", [0, 10**9], "C", []]}, {"array": ["i", [1], "C", [10**30]]}, {"set": [[]]}],
    *[
        {"array": ["f", [], "C", [1.0]]},
        {"array": ["b", [1, 1], "F", [True]]},
        {"decimal": "1E9999"},
    ],
    {"sparse": [[2, 2], [0, 10**9, 0], [], {"array": ["f", [0], "C", []]}]},
    {"sparse": [[0, 30000], [0], [], {"array": ["f", [0], "C", []]}]},
    *[{"timestamp": ["2024", "../x"]}, {"times": ["datetime64[Y]", 10**18]}, "sparse", "time"],
    *[
        {"class": "Tweedie", "builtin": True, "settings": {}},
        {"library": "numpy.sum"},
        "x" * 20_000,
    ],
]


def expression(rng, depth):
    if depth <= 0 or rng.random() < 0.15:
        return rng.choice(COLUMNS if rng.random() < 0.6 else LITERALS)

    def arguments(least):
        own = [
            expression(rng, depth - 1 - i) for i in range(rng.choice([least, least, 1, 2, 2, 3]))
        ]
        named = [f"{rng.choice(KEYWORDS)}={rng.choice(LITERALS)}"] * (rng.random() < 0.2)
        return ", ".join(own + named)

    inner = expression(rng, depth - 1)
    return rng.choice(
        [
            lambda: f"({inner} {rng.choice(OPERATORS)} {expression(rng, depth - 1)})",
            lambda: f"({rng.choice('-~!')}{inner})",
            *[lambda: f"{rng.choice(FUNCTIONS)}({arguments(1)})"] * 3,
            lambda: f"({inner}).{rng.choice(list(METHODS))}({arguments(0)})",
            lambda: f"({inner}).{rng.choice(list(ATTRIBUTES))}",
        ]
    )()


def formula(rng):
    def term():
        return rng.choice([*COLUMNS[:6], ".", "1", "0", *[f"I({expression(rng, 2)})"] * 12])

    pieces = [term()]
    for _ in range(rng.choice([0, 0, 0, 1, 2, 4])):
        pieces = [*pieces, rng.choice([*"+++-*/:", "%in%"]), term()]
        if rng.random() < 0.2:
            pieces = ["(", *pieces, rng.choice([")", ")^2"])]
    text = " ".join([rng.choice(["count"] * 9 + [expression(rng, 1)]), "~", *pieces])
    for _ in range(rng.choice([0, 0, 0, 1, 3])):
        at = rng.randrange(len(text) + 1)
        text = text[:at] + rng.choice(MARKS) + text[at + rng.randrange(2) :]
    return text


def slots(node):
    for key in node if isinstance(node, dict) else range(min(len(node), 4)):
        yield node, key
        if isinstance(node[key], dict | list):
            yield from slots(node[key])


def damage(model, rng):
    parent, key = rng.choice(every := list(slots(model)))
    old, choice = parent[key], rng.random()
    if choice < 0.1:
        del parent[key]
    elif choice < 0.25:
        other, its = rng.choice(every)
        parent[key] = copy.deepcopy(other[its])
    elif choice < 0.35 and isinstance(old, list):
        parent[key] = rng.choice([old * 2, old[:-1], old[::-1], [old]])
    elif choice < 0.6 and isinstance(old, int | float):
        parent[key] = rng.choice([not old, old + 1, old - 1, -old, old * 10**9])
    else:
        parent[key] = copy.deepcopy(rng.choice(ODD))


def with_code(rng):
    """Return a file whose one factor is some other code, with all else made to match."""
    document = json.loads(rng.choice(ONE_FACTOR).read_text())
    model, is_first = document["model"], document["version"] == 1
    text = f"I({expression(rng, rng.choice([1, 2, 3]))})".replace("`dose 剂量`", "z")
    kinds = {"x": "real", "z": "real", "g": "text", "h": "text", "f": "integer"}
    kinds |= {"event": "boolean", "day": "time", "grade": "category"}
    used = [v for v in kinds if re.search(rf"(?<![\w.]){v}\b(?!\()", text)]
    called = re.findall(r"\b(?:np|pd|contr)\.\w+" if is_first else r"[A-Za-z][\w.]*", text)
    keys = {name: name.replace("np.", "numpy.").replace("pd.", "pandas.") for name in called}
    names = {name: {"library": key} for name, key in keys.items() if key in LIBRARY}
    variables = {v: [kinds[v], None] if is_first else [kinds[v], None, 8] for v in used}
    model["predictors"]["variables"] = variables
    model["predictors"]["factors"][0]["code"].update(
        text=text, is_name=False, columns={"tuple": used}, names=names
    )
    if is_first:
        model["names"][1] = text
    else:
        model["parameters"][1][1] = text
    if rng.random() < 0.3:
        (model if is_first else model["equations"][0])["formula"] = f"{expression(rng, 2)} ~ x"
    return document


def own_errors(*uses):
    """Try each use, and say whether all of them worked."""
    worked = True
    for use in uses:
        try:
            use()
        except (gs.InputError, gs.ConvergenceError):
            worked = False
    return worked


def try_file(seed, path):
    rng = random.Random(seed)
    if rng.random() < 0.35:
        document = with_code(rng)
    else:
        document = json.loads(rng.choice(FILES).read_text())
        for _ in range(rng.choice([1, 1, 1, 2, 3])):
            damage(document["model"], rng)
    path.write_text(json.dumps(document | {"sha256": checksum(document["model"])}))
    try:
        res = gs.load(path, CONTEXT)
    except (ModelFileError, NotHandedError):
        return "refused"
    frame = DATA.head(5).assign(const=1.0)
    new = frame if res.model.formula or "const" in res.model.exog_names else X[:5]
    uses = [lambda: str(res.summary()), lambda: res.predict(new), lambda: res.save(path)]
    if isinstance(res, gs.GLMResults):
        uses += [res.tidy, res.cov_params, res.wald_test_terms, lambda: str(gs.compare(res))]
        uses += [lambda: res.get_prediction(new).summary_frame()]
        own_errors(res.relativities, lambda: res.actual_vs_expected(data=frame))
    return "works" if own_errors(*uses) else "refused later"


def try_formula(seed, path):
    text, data = formula(random.Random(seed)), DATA[["count", *COLUMNS[:8], "dose 剂量"]].head(40)
    try:
        res = gs.glm(
            text, data.drop(columns="day") if " . " in f"{text} " else data, context={"pd": pd}
        )
    except (gs.InputError, gs.ConvergenceError) as error:
        # Only code that is not ours speaks for itself.
        is_theirs = re.search(r"axis=|<<|@|\[|lambda|\.\w", text)
        if not is_theirs and INTERNALS.search(str(error)):
            raise AssertionError(f"{text!r}: {error}") from None
        return "refused"
    str(res.summary())
    if not own_errors(lambda: res.predict(data)):
        return "fits only"
    whole, alone = res.predict(data), res.predict(data.iloc[[7]])
    assert np.allclose(alone, whole[7], equal_nan=True), text
    if own_errors(lambda: res.save(path)):
        try:
            assert np.allclose(gs.load(path).predict(data), whole, equal_nan=True), text
        except gs.InputError as error:
            assert "not part of glmstats" in str(error), text  # noqa: PT017
    return "works"


def too_slow(*_):
    raise KeyboardInterrupt("over the cap on time")  # which no handler in the package catches


def run(kind, start, stop):
    resource.setrlimit(resource.RLIMIT_AS, (BYTES, BYTES))
    signal.signal(signal.SIGALRM, too_slow)
    warnings.simplefilter("ignore")
    outcomes, slowest = Counter(), 0.0
    with tempfile.TemporaryDirectory() as folder:
        for seed in range(start, stop):
            began = time.perf_counter()
            signal.alarm(SECONDS)
            try:
                outcomes[CASES[kind](seed, Path(folder, "model.json"))] += 1
            except (Exception, KeyboardInterrupt) as error:
                outcomes["failed"] += 1
                frames = traceback.extract_tb(error.__traceback__)
                last = next(f for f in frames[::-1] if "site-packages" not in f.filename)
                print(f"{seed}: {Path(last.filename).name}:{last.lineno}: {error!r:.300}")
            signal.alarm(0)
            slowest = max(slowest, time.perf_counter() - began)
    print(f"{dict(sorted(outcomes.items()))}; slowest {slowest:.1f} s")
    return outcomes


CASES = {"files": try_file, "formulas": try_formula}

if __name__ == "__main__":
    found = run(sys.argv[1], int(sys.argv[2]), int(sys.argv[3]))
    sys.exit(bool(found["failed"] or not found["works"]))
