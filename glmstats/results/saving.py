"""The results as a file."""

import os
from collections.abc import Mapping
from typing import Any, Self

from glmstats.results.base import Part
from glmstats.results.model import Model
from glmstats.saving import files


class Saving(Part):
    """Saving and loading."""

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the model to a JSON file that holds none of the fitted rows.

        An existing file is replaced only once the new one is whole. To keep the rows too, pickle
        the results instead.

        Parameters
        ----------
        path : str or path
        """
        files.save(self._fit, path)

    @classmethod
    def load(cls, path: str | os.PathLike[str], context: Mapping[str, Any] | None = None) -> Self:
        """Read a model that `GLMResults.save` wrote. No code in the file is run.

        The results give the same summaries, Wald tests and predictions as the original. Whatever
        needs the fitted rows raises `InputError`.

        Parameters
        ----------
        path : str or path
        context : mapping, optional
            The functions, links and families of your own that the model uses, by name. The file
            can call whatever is in it.

        Returns
        -------
        GLMResults

        Raises
        ------
        ValueError
            If the file is truncated, edited or from a newer release, or if it uses something
            that is not in ``context``.
        """
        fit = files.load(path, context or {})
        return cls(Model(fit.spec, None), fit)
