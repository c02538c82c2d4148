"""Several fits side by side."""

import math
import re
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cache
from itertools import combinations, groupby
from operator import attrgetter
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from glmstats.arrays import Array
from glmstats.data.frame import SPARSE
from glmstats.data.sources import Block
from glmstats.errors import InputError, choose, nearest
from glmstats.fitted.fit import Fit
from glmstats.fitted.fitted_model import FittedModel
from glmstats.fitted.notes import diagnose
from glmstats.model.parameters import CONSTANT, CUT
from glmstats.model.terms import Terms
from glmstats.report import numbers
from glmstats.report.document import Document, Table
from glmstats.report.sections import CUTS, as_ratios, is_ratio, sections
from glmstats.report.summary import constraints_label, errors_label, family_name, penalty_facts

Cell = tuple[str, str]  # an estimate, and what stands below it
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

    def places(self, wide: bool) -> Iterator[tuple[str, str, str]]:
        """Yield each parameter's class, if that has its own column, and its heading and name."""
        reference = self.fit.family.describe().get("Reference")
        for _, names, title, level in sections(self.fit.spec):
            # Classes line up only if they have the same reference.
            versus = "" if level is None else f"{level} vs {reference}"
            column, section = (versus, title) if wide else ("", versus or title)
            yield from ((column, section, name) for name in names)

    def cells(self, style: Style) -> list[Cell]:
        """Return each parameter's cell."""
        fit, estimate = self.fit, self.fit.estimate
        value, se, limits = estimate.value, estimate.se, estimate.conf_int(style.alpha)
        if self.exponentiate:
            value, limits = as_ratios(fit.spec, value), as_ratios(fit.spec, limits)
            se = se * np.where(is_ratio(fit.spec), value, 1.0)
        p, t, aliased = estimate.pvalue, estimate.statistic, set(fit.location.aliased.tolist())
        # That a cut point differs from zero says nothing, so it gets no stars.
        stars = (p[:, None] < np.array(style.stars)).sum(axis=1)
        stars[fit.spec.reported.role == CUT] = 0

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
    """Return the coefficients that each name selects: a coefficient, a column or a whole term."""
    known: dict[str, set[str]] = {}
    for entry in entries:
        spec, table = entry.fit.spec, entry.fit.spec.reported
        terms = Terms(spec).all.items()
        term_of = {(term.equation, j): name for name, term in terms for j in term.columns.tolist()}
        names, columns = [name for s in sections(spec) for name in s.names], spec.encoder.names
        for name, e, j in zip(names, table.equation.tolist(), table.column.tolist(), strict=True):
            column = name if j == CONSTANT else table.prefix(e) + columns[j]
            for key in (name, column, term_of.get((e, j), CUTS)):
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


def _fingerprint(fit: Fit, variables: Sequence[Any]) -> float:
    """Sum a hash in [0, 1) of each observation, which neither order nor row labels can change."""

    def total(block: Block) -> Array:
        assert block.variables is not None
        frame, mixed = block.variables, np.zeros(len(block), dtype=np.uint64)
        for name in variables:
            column = frame.roles[name[0]] if isinstance(name, tuple) else frame[name]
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


def _variables(fit: Fit) -> set[Any]:
    """Name the columns that say which rows these are. Those of a plain matrix have no names.

    A response that was given beside a matrix is known by its role, in a tuple.
    """

    def names(block: Block) -> list[Any]:
        assert block.variables is not None
        endog = [(role,) for role in block.variables.roles if role not in fit.spec.roles]
        return [*endog, *(v for v in block.variables if fit.spec.encoder.named and v != SPARSE)]

    return set(fit.sample.source.sum(names))


def _same_rows(fits: Sequence[FittedModel]) -> bool:
    """Say whether all have as many observations, and agree on the columns that they share."""
    if not all(math.isclose(fit.n, fits[0].n, rel_tol=1e-12) for fit in fits):
        return False
    held = [(fit.rows, _variables(fit.rows)) for fit in fits if fit.rows is not None]
    fingerprint = cache(_fingerprint)
    for (a, in_a), (b, in_b) in combinations(held, 2):
        shared = tuple(sorted(in_a & in_b, key=repr))
        if not math.isclose(fingerprint(a, shared), fingerprint(b, shared), rel_tol=1e-12):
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


def _legend(entries: Sequence[Entry], style: Style, headings: Collection[str]) -> list[str]:
    """Say what the numbers in the table are."""
    words = []
    if any(entry.exponentiate for entry in entries):
        kinds = (e.fit.family.ratio_name if e.exponentiate else "coefficient" for e in entries)
        words.append(f"Estimates: {_by_model(entries, kinds)}.")
        words += ["Cut points stay on the link scale."] * (CUTS in headings)
        if any(len(entry.fit.spec.reported.equations) > 1 for entry in entries):
            words.append("Equations after the first stay on the link scale.")
    if all(entry.fit.options.penalty for entry in entries):
        return [" ".join(words)]
    if words and style.show == "se":
        words.append("A ratio's standard error is by the delta method.")
    words.append(_BELOW[style.show].format(level=100 * (1 - style.alpha)))
    levels = enumerate(sorted(style.stars, reverse=True))
    stars = ", ".join(f"{'*' * (k + 1)} p < {p:g}" for k, p in levels)
    return [" ".join(words).strip(), stars and f"{stars}."]


def _errors(fit: FittedModel) -> str:
    if fit.options.penalty is not None:
        return "none (the penalty invalidates them)"
    return errors_label(fit).replace("; ", ", ")


def _notes(entries: Sequence[Entry]) -> list[str]:
    """Say how the models were fitted, and what their warnings are."""
    fits = [entry.fit for entry in entries]
    notes = [f"Standard errors: {_by_model(entries, map(_errors, fits))}."]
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
    return notes


def _facts(entry: Entry) -> dict[str, str]:
    """Return what the foot of the table says of a model before its statistics."""
    fit = entry.fit
    facts = {"Response": fit.spec.response, "Family": family_name(fit)}
    facts["Link"] = fit.family.link.name
    for name, (value, _) in list(fit.shape.items())[:1]:
        facts[name.replace("_", " ").capitalize()] = numbers.number(value)
    if (net := fit.options.penalty) is not None:
        kind, alpha, mix = (text for _, text in penalty_facts(net))
        facts |= {"Penalty": kind + ", refitted" * net.refit, "Penalty's alpha": alpha}
        facts |= {"L1_wt": mix, "Effective parameters": f"{fit.rank:.2f}"}
    return facts


class _Grid(NamedTuple):
    """The cells by place and column, in the order of the rows, and each model's first column."""

    headers: list[str]
    cells: dict[Place, dict[int, Cell]]
    firsts: list[int]


def _arranged(entries: Sequence[Entry], style: Style) -> _Grid:
    """Give each model its columns, and each chosen coefficient its row."""
    ranks, grid, order = _chosen(entries, style), _Grid([], {}, []), dict[Place, int]()
    for entry in entries:
        places = list(entry.places(style.wide))
        classes = dict.fromkeys(level for level, _, _ in places) or [""]
        column = {level: len(grid.headers) + k for k, level in enumerate(classes)}
        grid.firsts.append(len(grid.headers))
        grid.headers.extend(f"{entry.name} {level}" if level else entry.name for level in classes)
        for (level, section, name), cell in zip(places, entry.cells(style), strict=True):
            if name in ranks:
                place = Place(section, _label(name, style.rename))
                if column[level] in (row := grid.cells.setdefault(place, {})):
                    raise InputError(
                        f"rename gives two coefficients of {entry.name} the name {place.name!r}."
                    )
                row[column[level]] = cell
                order.setdefault(place, ranks[name])
    headings = ["", *dict.fromkeys(place.section for place in order)]
    rows = sorted(order, key=lambda p: (p.section == CUTS, headings.index(p.section), order[p]))
    return grid._replace(cells={place: grid.cells[place] for place in rows})


def _body(grid: _Grid) -> Iterator[list[str]]:
    for section, places in groupby(grid.cells, attrgetter("section")):
        yield from [[section]] * bool(section)
        for place in places:
            cells = [grid.cells[place].get(j, ("", "")) for j in range(len(grid.headers))]
            above, below = zip(*cells, strict=True)
            yield from [[place.name, *above], *[["", *below]] * any(below)]


def _footer(grid: _Grid, facts: Sequence[Mapping[str, str]]) -> Iterator[list[str]]:
    """Yield a row for each fact that some model has."""
    for label in dict.fromkeys(label for own in facts for label in own):
        values = {first: own.get(label, "") for first, own in zip(grid.firsts, facts, strict=True)}
        if any(values.values()):
            yield [label, *(values.get(j, "") for j in range(len(grid.headers)))]


def side_by_side(entries: Sequence[Entry], style: Style, title: str) -> Document:
    """Set the models side by side."""
    grid = _arranged(entries, style)
    facts, statistics = list(map(_facts, entries)), [entry.statistics for entry in entries]
    footer = [*_footer(grid, facts), *_footer(grid, statistics)]
    align = "l" + "c" * len(grid.headers)
    table = Table([*_body(grid), *footer], ["", *grid.headers], align, len(footer))
    legend = _legend(entries, style, {place.section for place in grid.cells})
    return Document(title, "", [table], [*filter(None, legend), *_notes(entries)])
