"""Several fits side by side."""

import math
import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from itertools import combinations
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from glmstats.arrays import Array
from glmstats.data.sources import Block
from glmstats.errors import InputError, choose, nearest
from glmstats.fitted.fit import Fit
from glmstats.fitted.fitted_model import FittedModel
from glmstats.fitted.notes import diagnose
from glmstats.report import numbers
from glmstats.report.document import Document, Table
from glmstats.report.summary import (
    as_ratios,
    constraints_label,
    errors_label,
    family_name,
    first_cut,
)

CUTS = "Cut points"
_BELOW = {
    "se": "Standard errors are in parentheses.",
    "ci": "{level:g}% confidence intervals are in brackets.",
    "t": "Wald statistics are in parentheses.",
    "p": "p-values are in parentheses.",
    None: "",
}
# Each statistic's label, and how it is written.
STATISTICS: dict[str, tuple[str, Callable[[float], str]]] = {
    "nobs": ("Observations", numbers.whole),
    "df_model": ("Model df", numbers.whole),
    "df_resid": ("Residual df", numbers.whole),
    "deviance": ("Deviance", numbers.total),
    "null_deviance": ("Null deviance", numbers.total),
    "pearson_chi2": ("Pearson chi2", numbers.total),
    "scale": ("Dispersion", numbers.number),
    "llf": ("Log-likelihood", numbers.total),
    "llnull": ("Null log-likelihood", numbers.total),
    "aic": ("AIC", numbers.total),
    "aicc": ("AICc", numbers.total),
    "bic": ("BIC", numbers.total),
    "prsquared": ("McFadden's R2", numbers.number),
}


class Place(NamedTuple):
    """Where a coefficient goes: under which heading, and in which row."""

    section: str
    name: str


@dataclass(frozen=True)
class Style:
    """How coefficients are chosen and written; `glmstats.compare` describes the options."""

    show: str | None
    alpha: float
    stars: tuple[float, ...]
    digits: int
    rename: Mapping[str, str]
    keep: Sequence[str] | None
    drop: Sequence[str]
    wide: bool

    def __post_init__(self) -> None:
        choose("show", self.show, _BELOW)
        choose("digits", self.digits, range(13))
        if not all(0 < p < 1 for p in self.stars):
            raise InputError(f"stars must be True or p-values between 0 and 1, not {self.stars}.")


@dataclass(frozen=True)
class Entry:
    """One model, with its name, its statistics by label, and whether it is shown as ratios."""

    name: str
    fit: FittedModel
    statistics: Mapping[str, str]
    exponentiate: bool

    @property
    def places(self) -> list[Place]:
        """Each parameter's place. Classes line up only if they have the same reference."""
        fit, cuts = self.fit, first_cut(self.fit)
        reference = fit.family.describe().get("Reference")
        return [
            Place(f"{name[0]} vs {reference}", name[1])
            if isinstance(name, tuple)
            else Place(CUTS * (j >= cuts), name)
            for j, name in enumerate(fit.estimate.names)
        ]

    def cells(self, style: Style) -> list[tuple[str, str]]:
        """Return each parameter's estimate, and what stands below it."""
        fit, estimate = self.fit, self.fit.estimate
        value, se, limits = estimate.value, estimate.se, estimate.conf_int(style.alpha)
        if self.exponentiate:
            value, limits = as_ratios(fit, value), as_ratios(fit, limits)
            se = se * np.where(np.arange(len(se)) < first_cut(fit), value, 1.0)
        p, t, aliased = estimate.pvalue, estimate.statistic, set(fit.location.aliased.tolist())
        # That a cut point differs from zero says nothing, so it gets no stars.
        stars = (p[:, None] < np.array(style.stars)).sum(axis=1)
        stars[first_cut(fit) :] = 0

        def write(x: Any) -> str:
            return numbers.fixed(x, style.digits)

        below: Callable[[int], str] = {
            "se": lambda j: f"({write(se[j])})",
            "ci": lambda j: f"[{write(limits[j, 0])}, {write(limits[j, 1])}]",
            "t": lambda j: f"({numbers.statistic(float(t[j]))})",
            "p": lambda j: f"({numbers.pvalue(float(p[j]))})",
            None: lambda j: "",
        }[style.show]
        return [
            ("aliased" if j in aliased else write(x) + "*" * stars[j], below(j) if known else "")
            for j, (x, known) in enumerate(zip(value, ~np.isnan(se), strict=True))
        ]


def _aliases(entries: Sequence[Entry]) -> dict[str, set[str]]:
    """Return the coefficients that each name selects: a coefficient itself, or a whole term."""
    known: dict[str, set[str]] = {}
    for entry in entries:
        encoder, family = entry.fit.spec.encoder, entry.fit.family
        term_of = {encoder.names[j]: term for term, at in encoder.terms.items() for j in at}
        for section, name in entry.places:
            column = name
            if name not in term_of:  # a slope at one cut is named as column[cut]
                stems = (name.removesuffix(f"[{cut}]") for cut in family.predictor_names or ())
                column = next((stem for stem in stems if stem in term_of), name)
            term = CUTS if section == CUTS else term_of.get(column, name)
            for key in (name, column, term):
                known.setdefault(key, set()).add(name)
    return known


def _label(name: str, rename: Mapping[str, str]) -> str:
    """Rename a coefficient, or else each of its factors: ``g[T.b]`` becomes ``Group: b``."""
    if name in rename:
        return str(rename[name])
    parts = []
    for part in re.split(r":(?![^\[\]()]*[\])])", name):
        stems = (stem for stem in rename if part.startswith(f"{stem}[") and part.endswith("]"))
        stem = None if part in rename else max(stems, key=len, default=None)
        level = part[len(stem or "") + 1 : -1].removeprefix("T.")
        parts.append(str(rename.get(part, part)) if stem is None else f"{rename[stem]}: {level}")
    return name if ":".join(parts) == name else " × ".join(parts)


def _chosen(entries: Sequence[Entry], style: Style) -> dict[str, int]:
    """Return the names of the coefficients to show, each with its rank in ``keep``."""
    known = _aliases(entries)
    for option, names in (("keep", style.keep or ()), ("drop", style.drop)):
        for name in names:
            if name not in known:
                raise InputError(f"{option} names {name!r}, in no model. {nearest(name, known)}")
    ranks = {name: int(name != "Intercept") for name in known} if style.keep is None else {}
    for rank, name in enumerate(style.keep or ()):
        ranks = dict.fromkeys(known[name], rank) | ranks
    dropped = {name for key in style.drop for name in known[key]}
    return {name: rank for name, rank in ranks.items() if name not in dropped}


def _fingerprint(fit: Fit, variables: Sequence[str]) -> float:
    """Sum a hash in [0, 1) of each observation, which neither order nor row labels can change."""

    def total(block: Block) -> Array:
        assert block.variables is not None
        mixed = np.zeros(len(block), dtype=np.uint64)
        for name in variables:
            column = block.variables[name]
            levels = np.array(column.levels, dtype=object)
            values = column.values.astype(float) + 0.0 if column.is_numeric else column.values
            if column.is_labelled:
                numeric = all(isinstance(level, int | float) for level in levels)
                codes = pd.util.hash_array(levels.astype(float) + 0.0 if numeric else levels)
                own = codes[values]
            else:
                own = pd.util.hash_array(values)
            mixed = pd.util.hash_array(mixed + own)
        return block.total(mixed / 2.0**64)

    return float(fit.sample.source.sum(total))


def _variables(fit: Fit) -> set[str]:
    """Name the columns that say which rows these are. Those of a plain matrix have no names."""
    names = set(fit.sample.source.sum(lambda block: list(block.variables or ())))
    named = getattr(fit.spec.encoder, "named", True)
    return {name for name in names if name.startswith("\0endog") or (named and name[:1] != "\0")}


def _same_rows(fits: Sequence[FittedModel]) -> bool:
    """Say whether all have as many observations, and agree on the columns that they share."""
    if not all(math.isclose(fit.n, fits[0].n, rel_tol=1e-12) for fit in fits):
        return False
    held = [(fit.rows, _variables(fit.rows)) for fit in fits if fit.rows is not None]
    sums: dict[tuple[Any, ...], float] = {}
    for (a, in_a), (b, in_b) in combinations(held, 2):
        shared = sorted(in_a & in_b)
        for fit in (a, b):
            if (fit, *shared) not in sums:
                sums[fit, *shared] = _fingerprint(fit, shared)
        if not math.isclose(sums[a, *shared], sums[b, *shared], rel_tol=1e-12):
            return False
    return True


def _by_model(entries: Sequence[Entry], texts: Iterable[str]) -> str:
    """State a fact once if all models share it, and otherwise say of which it is true."""
    models: dict[str, list[str]] = {}
    for entry, text in zip(entries, texts, strict=True):
        models.setdefault(text, []).append(repr(entry.name) if "," in entry.name else entry.name)
    if len(models) == 1:
        return next(iter(models))
    return "; ".join(f"{text} in {', '.join(names)}" for text, names in models.items() if text)


def _notes(entries: Sequence[Entry], style: Style, has_cuts: bool) -> list[str]:
    fits, notes = [entry.fit for entry in entries], []
    if any(entry.exponentiate for entry in entries):
        kinds = (e.fit.family.ratio_name if e.exponentiate else "coefficient" for e in entries)
        notes.append(f"Estimates: {_by_model(entries, kinds)}.")
        notes += ["Cut points stay on the link scale."] * has_cuts
        notes += ["A ratio's standard error is by the delta method."] * (style.show == "se")
    notes.append(_BELOW[style.show].format(level=100 * (1 - style.alpha)))
    notes = [" ".join(notes).strip()]
    if style.stars:
        levels = sorted(style.stars, reverse=True)
        notes.append(", ".join(f"{'*' * (k + 1)} p < {p:g}" for k, p in enumerate(levels)) + ".")
    labels = (errors_label(fit).replace("; ", ", ") for fit in fits)
    notes.append(f"Standard errors: {_by_model(entries, labels)}.")
    if constraints := _by_model(entries, map(constraints_label, fits)):
        notes.append(f"Constraints: {constraints}.")
    if firth := _by_model(entries, ("Bias-reduced (Firth)" * fit.options.firth for fit in fits)):
        notes.append(f"{firth}.")
    if not _same_rows(fits):
        notes.append(
            "The models were fitted to different rows, or to different values of a column, so "
            "their deviances, likelihoods, AIC and BIC may not be compared."
        )
    elif len({fit.spec.response for fit in fits}) > 1:
        notes.append("Measures of fit cannot be compared between different responses.")
    for entry in entries:
        notes += [f"{type(w).__name__} in {entry.name}: {w}" for w in diagnose(entry.fit)]
    return list(filter(None, notes))


def _facts(entry: Entry) -> dict[str, str]:
    """Return what the foot of the table says of a model before its statistics."""
    fit = entry.fit
    facts = {"Response": fit.spec.response, "Family": family_name(fit)}
    facts["Link"] = fit.family.link.name
    for name, (value, _) in list(fit.shape.items())[:1]:
        facts[name.replace("_", " ").capitalize()] = numbers.number(value)
    return facts


def compare(entries: Sequence[Entry], style: Style, title: str) -> Document:
    """Set the models side by side."""
    ranks = _chosen(entries, style)
    headers: list[str] = []
    grid: dict[Place, dict[int, tuple[str, str]]] = {}
    order: dict[Place, int] = {}
    firsts = []
    for entry in entries:
        firsts.append(len(headers))
        places = entry.places
        classes = [s for s in dict.fromkeys(p.section for p in places) if s not in ("", CUTS)]
        at = {s: len(headers) + k for k, s in enumerate(classes)} if style.wide else {}
        headers += [f"{entry.name} {s}" for s in at] or [entry.name]
        for (section, name), cell in zip(places, entry.cells(style), strict=True):
            if name in ranks:
                place = Place("" if section in at else section, _label(name, style.rename))
                row, column = grid.setdefault(place, {}), at.get(section, firsts[-1])
                if column in row:
                    raise InputError(
                        f"rename gives two coefficients of {entry.name} the name {place.name!r}."
                    )
                row[column] = cell
                order.setdefault(place, ranks[name])

    rows: list[list[str]] = []
    sections = sorted(dict.fromkeys(p.section for p in grid), key=lambda s: (s != "", s == CUTS))
    for section in sections:
        rows += [[section]] * bool(section)
        for place in sorted((p for p in grid if p.section == section), key=order.__getitem__):
            cells = [grid[place].get(column, ("", "")) for column in range(len(headers))]
            above, below = zip(*cells, strict=True)
            rows += [[place.name, *above], *[["", *below]] * any(below)]

    footer = []
    for facts in ([_facts(entry) for entry in entries], [entry.statistics for entry in entries]):
        for label in dict.fromkeys(label for own in facts for label in own):
            values = {first: own.get(label, "") for first, own in zip(firsts, facts, strict=True)}
            footer.append([label, *(values.get(column, "") for column in range(len(headers)))])
    footer = [row for row in footer if any(row[1:])]
    table = Table(rows + footer, ["", *headers], "l" + "c" * len(headers), len(footer))
    return Document(title, "", [table], _notes(entries, style, CUTS in sections))
