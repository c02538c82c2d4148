"""The report of a model's checks."""

from collections.abc import Sequence
from dataclasses import dataclass

import pandas as pd

from glmstats.diagnostics import checks
from glmstats.errors import count
from glmstats.fitted.fit import Fit
from glmstats.fitted.overdispersion import has_times_to_event
from glmstats.report import numbers
from glmstats.report.document import Document, Table

_LARGE = 10_000  # from this many rows on, a misfit can be both certain and harmless


@dataclass(frozen=True, repr=False)
class Checks(Document):
    """What `GLMResults.check` found. It prints itself, and has the forms of a summary.

    Attributes
    ----------
    cautions : list of str
        What deserves a look but is no test of the model, such as influence and collinearity.
    """

    findings: Sequence[checks.Finding] = ()
    cautions: Sequence[str] = ()
    alpha: float = 0.05

    @property
    def problems(self) -> list[str]:
        """The names of the checks that failed."""
        return [finding.check for finding in self.findings if finding.pvalue < self.alpha]

    @property
    def ok(self) -> bool:
        """Whether every check passed."""
        return not self.problems

    def summary_frame(self) -> pd.DataFrame:
        """Return each check's ``evidence``, adjusted ``pvalue``, and whether it ``failed``."""
        rows = [(f.check, f.evidence, f.pvalue, f.pvalue < self.alpha) for f in self.findings]
        return pd.DataFrame(rows, columns=["check", "evidence", "pvalue", "failed"]).set_index(
            "check"
        )


def _untested(fit: Fit) -> list[str]:
    """Say what the checks leave out, and why."""
    notes = []
    if fit.is_robust:
        notes.append("The standard errors are robust, so only the model for the mean is tested.")
    elif has_times_to_event(fit):
        notes.append(
            "No row has more than one event, as when follow-up ends at the event, so the zeros and "
            "the variance function are not tested."
        )
    if checks.is_crowded(fit):
        notes.append(
            "With so many coefficients for its rows, the link, calibration, variance and shape "
            "are not tested: they would fail a correct model too often."
        )
    return notes


def check(fit: Fit, alpha: float = 0.05) -> Checks:
    """Run the checks that apply, and say what looks wrong and what to try.

    They test the link, each numeric term's linearity, parallel slopes, calibration, the
    dispersion, the zeros, the variance function, the shape and outliers. With a sandwich
    covariance only the first three matter, and they use that covariance.

    Parameters
    ----------
    alpha : float, default 0.05
        The chance that a correct model fails any check, by Holm's method.

    Returns
    -------
    Checks
        It prints itself, and has ``ok``, ``problems``, ``cautions`` and ``summary_frame()``.
    """
    findings, cautions = checks.findings(fit, alpha), checks.cautions(fit)
    failed = [finding for finding in findings if finding.pvalue < alpha]
    rows = [
        [f.check, f.evidence, numbers.pvalue(f.pvalue), "PROBLEM" if f in failed else "ok"]
        for f in findings
    ]
    notes = [f"{f.check.capitalize()}: {f.advice}" for f in failed]
    if len(failed) > 1:
        notes.append("One fault can fail several checks. Mend the first, and check again.")
    if failed and fit.n >= _LARGE:
        notes.append(
            "With this many rows a small misfit fails too. Judge its size by plot_diagnostics()."
        )
    notes += [*cautions, *_untested(fit)]
    verdict = "No test applies, as when a model is saturated or its maximum is on a boundary."
    if findings:
        verdict = f"{len(failed) or 'None'} of {count(len(findings), 'check')} failed."
        notes.append(
            f"The p-values allow for the number of checks: a correct model fails any of them up "
            f"to about {100 * alpha:g}% of the time."
        )
    what = fit.spec.formula or fit.spec.response
    title = f"Checks of {what} ({fit.family.name}, {fit.family.link.name} link)"
    tables = [Table(rows, ["check", "evidence", "adjusted p", "verdict"], "llrl")] * bool(rows)
    return Checks(title, verdict, tables, notes, findings, cautions, alpha)
