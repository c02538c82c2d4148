"""Families with a dispersion, weights, offsets and hold-out scores."""

import numpy as np
import pandas as pd
import statsmodels.api as sm
import statsmodels.formula.api as smf

df = pd.read_csv("study.csv", index_col="id")
train, test = df.iloc[:300], df.iloc[300:]
log = sm.families.links.Log()
families = {
    "gaussian": sm.families.Gaussian(),
    "gamma": sm.families.Gamma(log),
    "inverse gaussian": sm.families.InverseGaussian(link=log),
    "tweedie": sm.families.Tweedie(var_power=1.5, link=log),
    "power": sm.families.Tweedie(sm.families.links.Power(0.5), var_power=1.2),
}
found = {}
for name, family in families.items():
    model = smf.glm("cost ~ region * age", train, family=family, var_weights=train["years"])
    res = model.fit(tol=1e-14, use_t=True)
    held_out = res.predict(test)
    found[name] = [
        *(res.params, res.bse, res.pvalues, res.conf_int(), res.scale, res.deviance),
        *(res.null_deviance, res.resid_pearson, res.normalized_cov_params, held_out),
        *(model.var_weights, family.deviance(test["cost"], held_out)),
        family.variance(np.array([1.0, 2.0])),
    ]

res = smf.glm(
    "visits ~ C(region, Treatment(reference='south')) + age",
    df,
    family=sm.families.NegativeBinomial(alpha=0.4),
    offset=np.log(df["years"]),
    freq_weights=df["wins"].to_numpy() + 1,
).fit(tol=1e-13)
weighted = [res.params, res.bse, res.llf, res.aic, res.df_resid, res.model.wnobs, res.model.offset]
shifted = res.predict(test, offset=np.log(test["years"]))

poisson = sm.families.Poisson()
model = sm.GLM.from_formula("visits ~ age", data=df, subset=df["ill"] == 1, family=poisson)
res = model.fit(tol=1e-12)
scaled = [model.fit(scale=scale, tol=1e-12).bse for scale in ("X2", "dev", 2.0)]
y, mu = test["visits"].to_numpy(), res.predict(test).to_numpy()
scores = [poisson.loglike(y, mu), poisson.loglike_obs(y, mu), poisson.resid_dev(y, mu)]
round_trip = [log(mu), log.inverse(mu), log.deriv(mu)]
