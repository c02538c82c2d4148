"""Links by the names that R gives them."""

from typing import Any

from glmstats import links
from glmstats.errors import InputError, nearest

BY_NAME = {
    "identity": links.Identity,
    "log": links.Log,
    "logit": links.Logit,
    "probit": links.Probit,
    "cloglog": links.CLogLog,
    "loglog": links.LogLog,
    "cauchit": links.Cauchy,
    "cauchy": links.Cauchy,
    "inverse": links.InversePower,
    "inverse_power": links.InversePower,
    "1/mu^2": links.InverseSquared,
    "inverse_squared": links.InverseSquared,
    "sqrt": links.Sqrt,
    "softmax": links.Softmax,
    "adjacent": links.AdjacentCategory,
    "continuation": links.ContinuationRatio,
}


def as_link(link: object) -> Any:
    """Return the link that a name, a class or an instance stands for."""
    if isinstance(link, str):
        if link.lower() not in BY_NAME:
            raise InputError(f"There is no link named {link!r}. {nearest(link, BY_NAME)}")
        link = BY_NAME[link.lower()]
    if isinstance(link, type):
        link = link()
    if not isinstance(link, links.Link | links.CategoricalLink):
        raise InputError(f"A link is a name such as 'log' or a glmstats link, not {link!r}.")
    return link
