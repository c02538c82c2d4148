"""Undo what cross-validation does to the training rows: lost levels, and numbered labels."""

import inspect
from typing import Any

import numpy as np

from glmstats.arrays import Array
from glmstats.data.frame import Frame
from glmstats.data.labels import places
from glmstats.errors import DataWarning, InputError, listing, warn
from glmstats.families import BaseFamily
from glmstats.formula.factors import learn
from glmstats.model.recipes import FormulaRecipe


def without_constants(recipe: FormulaRecipe, frame: Frame) -> str:
    """Return the formula without any factor that has one level, as a training fold may leave it."""
    constant = set()
    for expression in {e.code: e for term in recipe.terms for e in term}.values():
        if not (expression.is_column and frame[expression.columns[0]].is_numeric):
            levels = learn(expression, frame)[0].levels
            if levels is not None and len(levels) == 1:
                constant.add(expression.code)
    if not constant:
        return recipe.formula
    names = sorted(code.name for code in constant)
    warn(DataWarning(f"Left out {listing(names)}, with a single level in the training rows."))
    terms = [
        ":".join(e.code.source for e in term if e.code not in constant) or "1"
        for term in recipe.terms
    ]
    terms += [e.code.source for e in recipe.offsets]
    return f"`{recipe.name}` ~ {' + '.join(dict.fromkeys(['0', *terms]))}"


def _encoder_of_labels() -> tuple[bool, Any]:
    """Say whether scikit-learn has numbered the labels on their way here, and give them if seen.

    ``cross_val_predict`` does so for probabilities, and so do the ensembles. Their numbers follow
    the alphabet, and nothing but the callers tells them from numbers that the user chose.
    """
    frame, encoded, classes = inspect.currentframe(), False, None
    while frame := frame and frame.f_back:
        module, holder = frame.f_globals.get("__name__", ""), None
        if module.startswith(("sklearn.ensemble", "sklearn.multiclass")):
            encoded, holder = True, frame.f_locals.get("self")
        elif module.startswith("sklearn.model_selection"):
            holder = frame.f_locals.get("le")
            if frame.f_code.co_name == "_fit_and_predict":
                encoded |= frame.f_locals["method"] != "predict"
        classes = getattr(holder, "classes_", classes)  # the outermost saw the user's own labels
    return encoded, classes


def in_order(labels: Array, family: BaseFamily) -> BaseFamily:
    """Return an ordinal family for labels that may have been replaced by their ranks as text."""
    if not (family.classes and family.classes.ordered) or labels.dtype.kind not in "iu":
        return family
    (encoded, classes), levels = _encoder_of_labels(), family.classes.labels or None
    if not encoded or (levels is None and classes is not None and classes.dtype.kind in "biuf"):
        return family
    if levels is None or (classes is None and len(np.unique(labels)) != len(levels)):
        raise InputError(
            "scikit-learn has replaced the classes by their places in the alphabet, which need not "
            "be their order. Give it as Ordinal(levels=[lowest, ..., highest]), with only classes "
            "that occur in every training fold."
        )
    ranks = places(levels, sorted(levels) if classes is None else classes.tolist())
    return family.evolve(levels=tuple(rank for rank in ranks if rank >= 0))
