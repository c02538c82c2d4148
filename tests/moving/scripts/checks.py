"""What follows a fit: terms, constraints, effects, influence, penalties and saving."""

import pickle

import numpy as np
import pandas as pd
import statsmodels.api as sm
import statsmodels.formula.api as smf

df = pd.read_csv("study.csv", index_col="id")
model = smf.glm("visits ~ age + income + years", df, family=sm.families.Poisson())
res = model.fit(tol=1e-12)

terms = res.wald_test_terms(scalar=True).table[["statistic", "pvalue", "df_constraint"]]
terms = terms.astype(float)
constrained = res.model.fit_constrained("age = income", tol=1e-12)
restricted = [constrained.params, constrained.bse, constrained.llf, constrained.df_resid]
statistic, pvalue = res.score_test(exog_extra=df[["wins", "losses"]].to_numpy())[:2]
score = [np.squeeze(statistic)[()], np.squeeze(pvalue)[()]]
del statistic, pvalue

effects = res.get_margeff()
print(effects.summary())
overall = [effects.margeff, effects.margeff_se, effects.summary_frame()[["dy/dx", "Std. Err."]]]
at_means = res.get_margeff(at="mean").margeff

influence = res.get_influence()
leverage, cooks = influence.hat_matrix_diag, influence.cooks_distance[0]
studentized = np.asarray(influence.resid_studentized)
hat = res.get_hat_matrix_diag()
table = influence.summary_frame()[["cooks_d", "hat_diag", "standard_resid"]]

res.save("model.saved")
loaded = sm.load("model.saved").predict(df.head())
unpickled = pickle.loads(pickle.dumps(res)).params

ridge = model.fit_regularized(alpha=np.array([0, 0.1, 0.1, 0.1]), L1_wt=0.0).params
single = smf.glm("visits ~ age", df, family=sm.families.Poisson()).fit(tol=1e-12)
curve = single.predict(df["age"].head(), transform=True)
from_matrix = single.predict(np.array([[1.0, 3.0], [1.0, 4.0]]), transform=False)
