"""Marginal effects: how the mean moves with each variable, on average or at some values."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from numbers import Integral
from typing import Any

import numpy as np
import pandas as pd

from glmstats.arrays import Array
from glmstats.caching import cached_property
from glmstats.data.sources import Block
from glmstats.effects import tables
from glmstats.effects.averages import Averages, Gaps, Means
from glmstats.effects.exposure import PER_UNIT, posed
from glmstats.effects.populations import TYPICAL, Population
from glmstats.effects.questions import Change, Question, Slope, ask
from glmstats.effects.scenarios import Grid, Scenarios, WeightedRows
from glmstats.effects.variables import Variables, as_list
from glmstats.errors import InputError, choose
from glmstats.fitted.fit import Fit
from glmstats.parallel import numerics
from glmstats.uncertainty.estimate import Estimate

METHODS = {"dydx": "dy/dx", "eyex": "d(lny)/d(lnx)", "dyex": "dy/d(lnx)", "eydx": "d(lny)/dx"}


@dataclass(frozen=True)
class Plan:
    """The quantities to average, and how they make the effects.

    The slopes in the ``direct`` variables, which are just columns of X, come first. Then each of
    the other questions has its slope, or a mean in each of its scenarios.
    """

    questions: Sequence[Question]
    method: str
    direct: Mapping[str, int]
    notes: Sequence[str]

    @staticmethod
    def of(population: Population, chosen: Any, method: str, dummy: bool, count: bool) -> "Plan":
        choose("method", method, METHODS)
        if (dummy or count) and method.endswith("ex"):
            raise InputError(
                f"dummy and count ask for discrete changes, but {method!r} is per relative change "
                "in x. Use 'dydx' or 'eydx'."
            )
        variables = population.variables
        names = variables.predictors if chosen is None else variables.several(chosen)
        questions, notes = ask(population, names, dummy, count)
        if not questions:
            raise InputError(" ".join(["There is no variable whose effect can be found.", *notes]))
        quick = population.theta.is_determined  # or each variable has its own estimability
        slopes = [q.name for q in questions if quick and isinstance(q, Slope)]
        columns = zip(slopes, map(variables.linear_column, slopes), strict=True)
        return Plan(questions, method, {name: j for name, j in columns if j is not None}, notes)

    @cached_property
    def labels(self) -> list[str]:
        return [label for q in self.questions for label in q.labels]

    @property
    def log(self) -> bool:
        return self.method.startswith("ey")

    @property
    def elastic(self) -> bool:
        return self.method.endswith("ex")

    @cached_property
    def others(self) -> list[Question]:
        return [q for q in self.questions if isinstance(q, Change) or q.name not in self.direct]

    def totals(self, base: Scenarios) -> Averages:
        """Sum the quantities over the rows, in one scenario."""
        means, parts = Means(base, self.log), []
        if self.direct:
            x = base.stacked(list(self.direct)) if self.elastic else None
            parts.append(means.total_direct(np.array(list(self.direct.values())), x))
        for q in self.others:
            if isinstance(q, Slope):
                parts.append(means.total_slope(base.slope(q.name, q.smooth, q.span, self.elastic)))
            else:
                parts += [Means(batch, self.log).total() for batch in q.scenarios(base)]
        return Averages.stack(parts)

    def effects(self, averages: Averages) -> Averages:
        """Turn the averages of `totals` into the effects, in the order of the questions."""
        if not self.others:
            return averages
        place = {name: i for i, name in enumerate(self.direct)}
        start, first, second, factor = len(place), [], [], []
        for q in self.questions:
            if isinstance(q, Change):
                first += [start + i for i in range(q.size) if i != q.reference]
                second += [start + q.reference] * len(q.labels)
                factor += [q.factor] * len(q.labels)
                start += q.size
            else:
                first.append(place.get(q.name, start))
                second.append(-1)
                factor.append(1.0)
                start += q.name not in place
        effects, c = averages.differences(np.array(first), np.array(second)), np.c_[factor]
        return effects.transformed(effects.value * c, c)

    def by_row(self, base: Scenarios) -> Array:
        """Return each row's own effects, of shape (effects, outcomes, rows)."""
        means, parts = Means(base, self.log), []
        for q in self.questions:
            if isinstance(q, Slope):
                parts.append(means.slopes(base.slope(q.name, q.smooth, q.span, self.elastic))[None])
            else:
                each = [Means(batch, self.log) for batch in q.scenarios(base)]
                mu = np.concatenate([m.by_row(m.values) for m in each], axis=1).swapaxes(0, 1)
                parts.append(q.factor * np.delete(mu - mu[q.reference], q.reference, axis=0))
        return np.concatenate(parts)


@dataclass(frozen=True)
class Margins:
    """Marginal effects, by group, then scenario, then variable, then outcome.

    Attributes
    ----------
    axes : tuple
        The labels of those four.
    """

    estimate: Estimate
    axes: tuple[tables.Axis, tables.Axis, tables.Axis, tables.Axis]
    notes: Sequence[str]


def _by_column(variables: Variables, atexog: Any) -> dict[Any, Any]:
    """Read statsmodels' ``atexog``, whose keys may be places in X, or which is a row of X."""
    if atexog is None:
        return {}
    names = variables.columns
    if isinstance(atexog, Mapping | pd.Series):
        for key in atexog.keys():  # noqa: SIM118  (a Series iterates over its values)
            if isinstance(key, Integral) and not -len(names) <= int(key) < len(names):
                raise InputError(f"atexog names column {key}, but X has {len(names)} columns.")
        return {names[int(k)] if isinstance(k, Integral) else k: v for k, v in atexog.items()}
    row = np.asarray(atexog)
    if row.size != len(names):
        raise InputError(
            f"atexog must be a dict, or one value for each of the {len(names)} columns of X."
        )
    constant = {int(s.position[0]) for s in variables.strips if not (s.numeric or s.categorical)}
    return {names[j]: x for j, x in enumerate(row.flat) if j not in constant}


def _flat(plan: Plan, effects: Averages) -> list[str]:
    """Note the transforms, such as floor(x), whose slope is zero only because they jump."""
    transformed = [q.name for q in plan.others if isinstance(q, Slope) and q.span]
    moves = effects.gradient.reshape(-1, len(plan.labels), effects.gradient[0].size)
    return [
        f"The slope in {label!r} is 0 whatever the coefficients, because its transform is flat "
        "in these rows. Compare two of its values with average_contrasts()."
        for label in transformed
        if not moves[:, plan.labels.index(label)].any()
    ]


def margins(
    fit: Fit,
    at: Any,
    method: str,
    atexog: Any,
    dummy: bool,
    count: bool,
    by: Any,
    chosen: Any,
    weighted: bool,
) -> Margins:
    """Return the effects of `GLMResults.get_margeff`."""
    if not isinstance(at, Mapping):
        choose("at", str(at), ("overall", *TYPICAL, "all", "a dict of values"))
    with numerics():
        population = Population.of(fit, by, weighted)
        variables, others = population.variables, "overall" if isinstance(at, Mapping) else at
        settings = _by_column(variables, atexog) | (dict(at) if isinstance(at, Mapping) else {})
        population = posed(fit, population, settings, as_list(chosen))
        grid = Grid(population.variables.settings(settings))
        plan = Plan.of(population, chosen, method, dummy, count)

        def totals(rows: Scenarios) -> tuple[Averages, ...]:
            return tuple(plan.totals(one) for one in rows.over(grid, most=1))

        groups = population.average(totals, others, grid.axes)
        effects = Averages.stack([plan.effects(t.finish()) for g in groups.values() for t in g])
        estimate = effects.estimate(fit.coefficients)
    notes = list(plan.notes)
    if others == "overall" and not grid.axes and fit.location.cone is None:
        notes += _flat(plan, effects)
    notes = Gaps.of(fit).reasons(estimate, [*notes, *effects.notes])
    tables.caution(notes)
    axes = (
        tables.group_axis(population.by, groups),
        tables.grid_axis(grid),
        tables.label_axis("variable", plan.labels),
        tables.label_axis("outcome", fit.family.outcomes),
    )
    return Margins(estimate, axes, [PER_UNIT] * bool(population.held) + notes)


def row_margins(
    fit: Fit, method: str, atexog: Any, dummy: bool, count: bool, chosen: Any
) -> pd.DataFrame:
    """Return each fitted row's own effects, with a column for each outcome and variable."""
    with numerics():
        population = Population.of(fit)
        settings = _by_column(population.variables, atexog)
        population = posed(fit, population, settings, as_list(chosen))
        variables, theta = population.variables, population.theta
        grid = Grid(variables.settings(settings))
        if grid.size > 1:
            raise InputError("With at='all', atexog takes one value for each variable.")
        plan = Plan.of(population, chosen, method, dummy, count)

        def effects(block: Block) -> Array:
            base = Scenarios(variables, theta, WeightedRows(np.ones(len(block)), block))
            values = plan.by_row(replace(base, changes=grid.columns))
            return values.swapaxes(0, 1).reshape(-1, len(block))

        labels: Any = plan.labels
        if outcomes := fit.family.outcomes:
            labels = pd.MultiIndex.from_product([outcomes, labels], names=["outcome", "variable"])
        table = fit.sample.per_row(fit.sample.source, effects, labels)
    tables.caution(plan.notes)
    return pd.DataFrame(table, columns=labels) if isinstance(table, np.ndarray) else table
