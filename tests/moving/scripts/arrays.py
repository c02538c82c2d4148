"""Binomial models from arrays and frames, with positional arguments."""

import numpy as np
import pandas as pd
import statsmodels.api as sm

df = pd.read_csv("study.csv", index_col="id")
X = sm.add_constant(df[["age", "income"]].to_numpy(), prepend=False)
y = df[["wins", "losses"]].to_numpy()
res = sm.GLM(y, X, sm.families.Binomial()).fit(maxiter=100, method="IRLS", tol=1e-12)
print(res.summary(xname=["Age", "Income", "Constant"]))
params, bse, limits, cov = res.params, res.bse, res.conf_int(), res.cov_params()
names = res.model.exog_names
fit = [res.deviance, res.llf, res.aic, res.pearson_chi2]
fitted, pearson, deviance = res.fittedvalues, res.resid_pearson, res.resid_deviance
at_means = res.predict(X.mean(axis=0))
first = res.predict(X[:5])
prediction = res.get_prediction(X[:5])
mean, se, band = prediction.predicted_mean, prediction.se_mean, prediction.conf_int()
variance = prediction.var_pred_mean
contrast = res.cov_params(r_matrix=np.array([[1.0, -1.0, 0.0], [0.0, 1.0, 0.0]]))

frame = sm.tools.add_constant(pd.get_dummies(df[["age", "region"]], drop_first=True, dtype=float))
links = sm.families.links
estimates = {}
for link in (links.Logit, links.Probit, links.CLogLog, links.LogLog, links.Cauchy):
    model = sm.GLM(df["ill"], frame, family=sm.families.Binomial(link=link()))
    res = model.fit(tol=1e-13, start_params=np.zeros(4))
    estimates[link.__name__] = [res.params, res.bse, res.llf, res.predict(frame.head())]
old_spelling = sm.GLM(df["ill"], frame, sm.families.Binomial(links.logit())).fit().params

age = df["age"].mask(df["visits"] == 3)
res = sm.GLM(df["ill"], sm.add_constant(age), sm.families.Binomial(), missing="drop")
complete = res.fit(tol=1e-12).fittedvalues
