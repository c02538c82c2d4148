"""Turn a model's JSON in format 1 into format 2. Nothing else knows of format 1.

The result is checked like any other file, so whatever is not changed here is passed on as it is.
"""

import ast
from dataclasses import replace
from typing import Any

import msgspec
import numpy as np

from glmstats.data.columns import ALWAYS_WIDENED
from glmstats.formula.code import Code, spelling, syntax
from glmstats.formula.expressions import Expression
from glmstats.formula.functions import LIBRARY, PROVIDED, operation_for
from glmstats.formula.transforms import UNCENTRED
from glmstats.saving import budget
from glmstats.saving.contents import WARNINGS
from glmstats.saving.saved_code import WITH_OUTPUT
from glmstats.saving.saved_state import write_states
from glmstats.saving.values import pack, unpack

JSON = dict[str, Any]

# glmstats 0.1.0 wrote no origin for its own names, and fitted pmax(a, b, c) as pmax(a, b).
_IMPLIED = {
    **{name: value for name, value in PROVIDED.items() if name not in ("np", "contr")},
    **{name: LIBRARY[name] for name in ("int", "float", "str", "bool", "round")},
    **{"log": np.log, "pmin": np.minimum, "pmax": np.maximum},
}


def upgraded(old: JSON) -> JSON:
    """Return the same model in format 2. The argument is not changed."""
    new, p = dict(old), len(old["names"])
    estimates, held = _reported(old["estimates"], p), old["constraints"]
    rank = p - len(unpack(estimates["aliased"])) - (len(unpack(held["q"])) if held else 0)
    new["predictors"], equation = _predictors(old["predictors"])
    new["equations"] = [{"name": "mean", "formula": new.pop("formula"), **equation}]
    new["parameters"] = [[0, name] for name in new.pop("names")]
    new["roles"], new["notes"] = new.pop("beside"), list(map(_note, old["notes"]))
    new["family"] = old["family"] | {"model": _setting(old["family"]["model"])}
    new["estimates"] = estimates | {"cone": (cone := new.pop("separation")) and _reported(cone, p)}
    if "covariance" in old:
        new["covariance"] = _reported(old["covariance"], p)
    if "penalty" in old:
        new["penalty"] = penalty = {"kind": "elastic net", **old["penalty"]}
        rank, new["notes"] = penalty.pop("edf"), _undiagnosed(penalty.pop("warnings"), old)
    # The one shape that was fitted with the coefficients was α, whose boundary is 0.
    is_bound = len(unpack(old["estimates"]["point"])) > p and old["family"]["shape"] == [0]
    new["statistics"] = old["statistics"] | {"rank": rank, "is_shape_bound": is_bound}
    return new


def _reported(section: JSON, p: int) -> JSON:
    """Keep the p reported parameters' rows. Format 1 had another for a fitted shape."""
    new = dict(section)
    for key in section.keys() & {"point", "null", "root", "withheld", "unseen"}:
        if (A := unpack(section[key])) is not None and A.shape[0] == p + 1:
            new[key] = None if key in ("withheld", "unseen") and not A[:p].any() else pack(A[:p])
    return new


def _note(text: str) -> list[str]:
    kind, _, rest = text.partition(": ")
    return [kind, rest] if kind in WARNINGS else ["DataWarning", text]


def _undiagnosed(notes: list[list[str]], old: JSON) -> list[list[str]]:
    """Return a penalised fit's warnings, less the last few, which its estimates give again."""
    account = unpack(old["statistics"]["account"])
    if (account["on_boundary"] or account["ridge"]) and notes and notes[-1][0] == "BoundaryWarning":
        notes = notes[:-1]
    return [note for note in notes if note[0] not in ("AliasingWarning", "SeparationWarning")]


def _pairs(mapping: JSON) -> JSON:
    """Write a mapping whose keys are the user's, and so could be mistaken for tags."""
    return {"dict": list(map(list, mapping.items()))}


def _setting(old: JSON) -> JSON:
    settings = {name: _setting(item) for name, item in old.get("settings", {}).items()}
    return old | {"settings": _pairs(settings)}


def _predictors(old: JSON) -> tuple[JSON, JSON]:
    """Return the predictors, and the terms and offsets of the one equation."""
    new, k = dict(old), len(old.get("factors", []))
    variables = {n: [*v, ALWAYS_WIDENED] if len(v) == 2 else v for n, v in old["variables"].items()}
    factors = [*old.get("factors", []), *new.pop("offsets", [])]
    codes = msgspec.convert(unpack([f["code"] | {"names": None} for f in factors]), list[Code])
    budget.check_text(codes)
    factors = [f | {"code": _code(f["code"], c)} for f, c in zip(factors, codes, strict=True)]
    new |= {"variables": _pairs(variables), "factors": factors}
    return new, {"terms": new.pop("terms", []), "offsets": list(range(k, len(factors)))}


def _code(old: JSON, code: Code) -> JSON:
    """Return a factor's code, with the origin of every name and with what its steps learned."""
    new = {key: value for key, value in old.items() if key not in ("state", "centred")}
    if code.is_name:
        return new | {"learned": []}
    names = {code.resolve(n): origin for n, origin in old["names"].items()}
    # Format 1 held each state in the form that the transforms take.
    state = {place: own for place, own in unpack(old["state"]).items() if own}
    expression = Expression(code, tuple(unpack(old["columns"])), state=state)
    objects = _built_in(expression, names, old.get("centred", True))
    names = {name: origin for name, origin in names.items() if "handed" not in origin}
    for name, value in objects.items():
        own = operation_for(value)
        names[name] = {"library": own.name} if own else {"constant": pack(value)}
    for step in (expression := replace(expression, objects=objects)).program.learners:
        if step.operation.name == ".cat.codes":
            state.setdefault(step.place, {"levels": None})  # 0.1.0 did not record them
    return new | {"names": _pairs(names), "learned": pack(write_states(expression))}


def _built_in(expression: Expression, names: JSON, centred: bool) -> dict[str, Any]:
    """Return what the names that are not the user's stood for."""
    implied = _IMPLIED if centred else _IMPLIED | UNCENTRED
    objects = {n: implied[n] for n in expression.program.names if n in implied and n not in names}
    objects |= {n: LIBRARY[o["library"]] for n, o in names.items() if o.get("library") in LIBRARY}
    for call in ast.walk(syntax(expression.code)):
        if isinstance(call, ast.Call) and (name := spelling(call.func, expression.code)):
            f = objects.get(name)
            if isinstance(f, np.ufunc) and len(call.args) == f.nin + 1:
                objects[name] = WITH_OUTPUT[f]
    return objects
