"""The results' printed forms."""

from glmstats.report.document import Document
from glmstats.report.summary import summary
from glmstats.results.base import Part


class Output(Part):
    """Tables for people."""

    def summary(
        self, *, alpha: float = 0.05, exponentiate: bool = False, title: str | None = None
    ) -> Document:
        """Describe the model, the rows used, the fit and the coefficients.

        Parameters
        ----------
        alpha : float, default 0.05
            One minus the intervals' coverage.
        exponentiate : bool, default False
            Show exp(coef): odds ratios under the logit link, and rate ratios under the log.
        title : str, optional

        Returns
        -------
        Document
            It prints itself, and has ``as_text``, ``as_markdown``, ``as_html``, ``as_latex``
            and ``tables``.
        """
        return summary(self._fit, alpha, exponentiate, title)
