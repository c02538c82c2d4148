"""Robust errors and tests of hypotheses."""

import numpy as np
import pandas as pd
import statsmodels.api as sm
import statsmodels.formula.api as smf

df = pd.read_csv("study.csv", index_col="id")
model = smf.glm("ill ~ region + age + income", df, family=sm.families.Binomial())
res = model.fit(tol=1e-12)

robust = model.fit(cov_type="HC0", tol=1e-12).bse
serial = model.fit(cov_type="HAC", cov_kwds={"maxlags": 3}, tol=1e-12).bse
corrected = model.fit(cov_type="HAC", cov_kwds={"maxlags": 3, "use_correction": True}).bse
clustered = model.fit(
    cov_type="cluster", cov_kwds={"groups": df["clinic"], "use_correction": False}, tol=1e-12
).bse

t = res.t_test("region[T.south] = region[T.west]")
print(t, t.summary())
one = [t.effect, t.pvalue, t.conf_int(), f"{t.pvalue:.3f}", t.summary_frame().to_numpy()]
t = res.t_test(np.eye(5)[3:], use_t=True)
several = [t.effect, t.sd, t.tvalue, t.pvalue]
w = res.wald_test("(age = 0), (income = 0.1)", scalar=True)
joint = [w.statistic, w.pvalue]
w = res.f_test((np.eye(5)[1:3], [0.1, 0.2]))
f = [w.fvalue, w.pvalue, w.df_num, w.df_denom]
