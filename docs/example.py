"""Do people who pay more of the bill see a doctor less often?

The RAND Health Insurance Experiment gave families health plans at random.
"""

import numpy as np
import pandas as pd

from glmstats import NegativeBinomial, Poisson, datasets, glm

data = datasets.load("randhie")
formula = "mdvis ~ lncoins + idp + physlm + disea"

poisson = glm(formula, data, family=Poisson())
spread = poisson.pearson_chi2 / poisson.df_resid
print(f"Visits vary {spread:.1f} times as much as a Poisson model allows, so let them vary more.\n")

res = glm(formula, data, family=NegativeBinomial())
print(res.summary(exponentiate=True))

share = pd.Index([0, 25, 50, 95], name="patient pays, %")
plans = pd.DataFrame({"lncoins": np.log1p(share), "idp": 0, "physlm": 0, "disea": 10}, share)
print("\nExpected visits a year, with 95% limits:")
print(res.get_prediction(plans).summary_frame().round(2))
