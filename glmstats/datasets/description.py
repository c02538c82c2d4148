"""What is known about a data set."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from textwrap import fill


@dataclass(frozen=True)
class Legend:
    """The meaning of a column and, if it is categorical, its levels."""

    meaning: str
    levels: tuple[str, ...] = ()
    ordered: bool = False

    def __str__(self) -> str:
        levels = (" < " if self.ordered else ", ").join(self.levels)
        return f"{self.meaning}: {levels}" if levels else self.meaning


@dataclass(frozen=True, repr=False)
class Description:
    """The documentation of a data set.

    Attributes
    ----------
    title
        The data in one line.
    text
        What a row is, and what to know before modelling it.
    columns
        Each column's meaning and levels, by name.
    credit
        Who collected or first published the figures.
    source
        Where this copy comes from.
    formula, family, options
        A first model to try: a formula, the name of a family, and other keywords for `glm`.
    """

    title: str
    text: str
    columns: Mapping[str, Legend]
    credit: str
    source: str
    formula: str
    family: str
    options: Mapping[str, str] = field(default_factory=dict)

    def __repr__(self) -> str:
        width = max(map(len, self.columns)) + 2
        columns = "\n".join(
            fill(f"{name:{width}}{column}", 80, subsequent_indent=" " * width)
            for name, column in self.columns.items()
        )
        options = "".join(f', {k}="{v}"' for k, v in self.options.items())
        notes = {
            "Example": f'glm("{self.formula}", data, {self.family}(){options})',
            "Credit": self.credit,
            "Source": self.source,
        }
        foot = "\n".join(fill(f"{k}: {v}", 80, subsequent_indent="  ") for k, v in notes.items())
        return "\n\n".join([self.title, fill(self.text, 80), columns, foot])
