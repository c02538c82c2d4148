"""The results as a file."""

import os

from glmstats.results.base import Part
from glmstats.saving import files


class Saving(Part):
    """Saving."""

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the model to a JSON file that holds none of the fitted rows.

        An existing file is replaced only once the new one is whole. To keep the rows too, pickle
        the results instead.

        Parameters
        ----------
        path : str or path
        """
        files.save(self._fit, path)
