"""A Poisson rate model by formula: estimates, fit, residuals and predictions."""

import numpy as np
import pandas as pd
import statsmodels.api as sm
import statsmodels.formula.api as smf

df = pd.read_csv("study.csv", index_col="id")
model = smf.glm(
    formula="visits ~ C(region) + age + np.log(income) + I(age ** 2)",
    data=df,
    family=sm.families.Poisson(),
    exposure=df["years"],
)
res = model.fit(tol=1e-12)
print(res.summary())
print(res.summary(yname="Visits", title="Clinic visits", alpha=0.1).tables[1])
for form in (res.summary().as_text(), res.summary().as_latex(), res.summary().as_csv()):
    assert "Intercept" in form
del form

params, bse, z, p = res.params, res.bse, res.tvalues, res.pvalues
ratios = np.exp(res.conf_int(alpha=0.1))
cov, unscaled = res.cov_params(), res.normalized_cov_params
table = res.summary2().tables[1]
header = res.summary().tables[1].data[0]
fit = [res.deviance, res.null_deviance, res.llf, res.llnull, res.aic, res.pearson_chi2, res.scale]
criteria = [res.bic_llf, res.bic_deviance, res.info_criteria("bic"), res.info_criteria("qaic", 1.5)]
counts = [res.nobs, res.df_model, res.df_resid, model.df_model, model.df_resid, res.k_constant]
r2 = [res.pseudo_rsquared(), res.pseudo_rsquared(kind="mcf")]
facts = [res.converged, res.method, res.cov_type, res.use_t, model.endog_names]
names = model.exog_names
fitted, mu, null = res.fittedvalues, res.mu, res.null
response, pearson, deviance = res.resid_response, res.resid_pearson, res.resid_deviance
working, anscombe = res.resid_working, res.resid_anscombe
y, X, log_years, weights = model.endog, model.exog, model.exposure, model.freq_weights

new = pd.DataFrame({"region": ["north", "west"], "age": [3.0, 5.5], "income": 2.0}, index=[7, 3])
predicted = res.predict(new, exposure=np.array([1.0, 2.0]))
linear = res.predict(exog=new, exposure=np.ones(2), which="linear")
bands = res.get_prediction(new, exposure=np.ones(2)).summary_frame(alpha=0.05)
by_hand = model.predict(res.params)
at_zero = res.model.predict(np.zeros(len(res.params)), X[:3], exposure=np.array([1.0, 2.0, 3.0]))
