import doctest

import pandas as pd
import pytest
from statsmodels import datasets as originals

from glmstats import Binomial, InputError, datasets, families, glm
from validation.core.build_datasets import tables

every_set = pytest.mark.parametrize("name", datasets.names())


@pytest.fixture(scope="module")
def sources():
    return dict(tables())


@every_set
def test_holds_the_figures_of_its_source(name, sources):
    data = datasets.load(name)
    labels = dict.fromkeys(data.select_dtypes("category"), str)
    source = sources[name][data.columns].reset_index(drop=True).set_axis(data.columns, axis=1)
    pd.testing.assert_frame_equal(data.astype(labels), source.astype(labels), rtol=1e-15, atol=0)


@pytest.mark.parametrize(("name", "rows"), [("randhie", 20_190), ("anes96", 944)])
def test_has_the_columns_of_statsmodels(name, rows):
    theirs = getattr(originals, name).load_pandas().data
    assert list(datasets.load(name)) == list(theirs)
    assert len(datasets.load(name)) == rows


@every_set
def test_description_matches_the_columns(name):
    data, about = datasets.load(name), datasets.describe(name)
    assert list(data) == list(about.columns)
    assert data.notna().all(axis=None)
    for label, column in about.columns.items():
        if column.levels:
            assert tuple(data[label].cat.categories) == column.levels
            assert data[label].cat.ordered == column.ordered
            assert data[label].nunique() == len(column.levels)
        else:
            assert pd.api.types.is_numeric_dtype(data[label])


@every_set
def test_description_prints_its_credit_in_80_columns(name):
    about = datasets.describe(name)
    assert max(map(len, str(about).splitlines())) <= 80
    assert f"Credit: {about.credit}" in " ".join(str(about).split())


@every_set
def test_the_suggested_model_fits_without_a_warning(name):
    data, about = datasets.load(name), datasets.describe(name)
    res = glm(about.formula, data[:1000], getattr(families, about.family)(), **about.options)
    assert res.deviance < 0.99 * res.null_deviance


def test_beetles_fit_better_under_the_complementary_log_log():
    data, formula = datasets.load("beetles"), datasets.describe("beetles").formula
    assert glm(formula, data, Binomial("cloglog")).aic < glm(formula, data, Binomial()).aic - 5


def test_each_load_is_a_new_frame():
    first = datasets.load("beetles")
    first.loc[0, "killed"] = -1
    assert datasets.load("beetles").killed[0] == 6


@pytest.mark.parametrize("call", [datasets.load, datasets.describe])
def test_an_unknown_name_lists_the_known(call):
    with pytest.raises(InputError, match=r"'rand'.*anes96.*randhie"):
        call("rand")


def test_the_example_in_the_docstring():
    assert tuple(doctest.testmod(datasets)) == (0, 3)
