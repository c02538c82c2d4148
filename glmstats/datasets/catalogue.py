"""The data sets. validation/core/build_datasets.py writes their files."""

from glmstats.datasets.description import Description, Legend

_LOW_TO_HIGH = ("Low", "Medium", "High")
_NO_YES = ("no", "yes")

CATALOGUE = {
    "anes96": Description(
        title="American National Election Study, 1996",
        text="944 respondents before the presidential election between Clinton and Dole. "
        "Answers keep the survey's numeric codes; write C(educ) to use one as a factor.",
        columns={
            "popul": Legend("Population of the place of residence, in thousands"),
            "TVnews": Legend("Times a week that the respondent watches television news"),
            "selfLR": Legend(
                "Own politics, from 1 (extremely liberal) to 7 (extremely conservative)"
            ),
            "ClinLR": Legend("Where the respondent puts Clinton on that scale"),
            "DoleLR": Legend("Where the respondent puts Dole on that scale"),
            "PID": Legend(
                "Party: 0 to 2 strong, weak and leaning Democrat; 3 independent; "
                "4 to 6 leaning, weak and strong Republican"
            ),
            "age": Legend("Age in years"),
            "educ": Legend("Education, from 1 (eight grades at most) to 7 (doctorate)"),
            "income": Legend("Household income band, from 1 (under $3,000) to 24 ($105,000 up)"),
            "vote": Legend("Intended vote: 0 for Clinton, 1 for Dole"),
            "logpopul": Legend("log(popul + 0.1)"),
        },
        credit="The American National Election Studies. Public domain.",
        source="statsmodels.datasets.anes96.",
        formula="PID ~ selfLR + age + educ + income",
        family="Multinomial",
    ),
    "beetles": Description(
        title="Bliss's flour beetles",
        text="Eight batches of beetles, each kept for five hours in one concentration of carbon "
        "disulphide gas. The complementary log-log link fits better than the logit.",
        columns={
            "dose": Legend("Base-10 logarithm of the concentration in mg per litre"),
            "exposed": Legend("Beetles in the batch"),
            "killed": Legend("Beetles that died"),
        },
        credit="C. I. Bliss (1935), The calculation of the dosage-mortality curve, Annals of "
        "Applied Biology 22.",
        source="The eight-dose table as textbooks reprint it.",
        formula="cbind(killed, exposed - killed) ~ dose",
        family="Binomial",
    ),
    "birthwt": Description(
        title="Risk factors for low birth weight",
        text="189 births at one hospital in 1986. Nearly a third of the babies are light, so "
        "odds ratios and risk ratios differ visibly.",
        columns={
            "low": Legend("1 if the baby weighed under 2,500 g"),
            "age": Legend("Mother's age in years"),
            "lwt": Legend("Mother's weight before the pregnancy, in pounds"),
            "race": Legend("Mother's race", ("white", "black", "other")),
            "smoke": Legend("1 if she smoked while pregnant"),
            "ptl": Legend("Her earlier premature labours"),
            "ht": Legend("1 if she has had hypertension"),
            "ui": Legend("1 if she had uterine irritability"),
            "ftv": Legend("Her visits to a doctor in the first trimester"),
            "bwt": Legend("Birth weight in grams"),
        },
        credit="Baystate Medical Center, Springfield, Massachusetts; published by D. W. Hosmer "
        "and S. Lemeshow (1989), Applied Logistic Regression.",
        source="birthwt in the R package MASS, with labels for the codes of race.",
        formula="low ~ smoke + age + lwt + race",
        family="Binomial",
    ),
    "clotting": Description(
        title="Clotting times of blood",
        text="Plasma at nine dilutions, made to clot with each of two lots of thromboplastin. "
        "The reciprocal of the time is nearly linear in the logarithm of the concentration.",
        columns={
            "concentration": Legend("Normal plasma, as a percentage"),
            "lot": Legend("Lot of the clotting agent", ("one", "two")),
            "time": Legend("Clotting time in seconds"),
        },
        credit="Published by P. McCullagh and J. A. Nelder (1989), Generalized Linear Models, "
        "pages 300-302.",
        source="The table in R's help page for glm, with one row per measurement.",
        formula="time ~ lot * log(concentration)",
        family="Gamma",
    ),
    "housing": Description(
        title="Satisfaction with housing in Copenhagen",
        text="1,681 tenants, counted in the 72 cells of a four-way table. Pass "
        'freq_weights="Freq" so that each tenant counts once.',
        columns={
            "Sat": Legend("Satisfaction with the home", _LOW_TO_HIGH, ordered=True),
            "Infl": Legend("Felt influence on its management", _LOW_TO_HIGH, ordered=True),
            "Type": Legend("Kind of home", ("Tower", "Apartment", "Atrium", "Terrace")),
            "Cont": Legend("Contact with the neighbours", ("Low", "High"), ordered=True),
            "Freq": Legend("Tenants in the cell"),
        },
        credit="M. Madsen (1976), Statistical analysis of multiple contingency tables: two "
        "examples, Scandinavian Journal of Statistics 3, 97-106.",
        source="housing in the R package MASS.",
        formula="Sat ~ Infl + Type + Cont",
        family="Ordinal",
        options={"freq_weights": "Freq"},
    ),
    "insurance": Description(
        title="Motor insurance claims",
        text="One insurer's policyholders and their claims in the third quarter of 1973, in 64 "
        'rating cells. Pass exposure="Holders" to model claims per policyholder.',
        columns={
            "District": Legend("Where the holder lives (4 is large cities)", ("1", "2", "3", "4")),
            "Group": Legend("Engine size", ("<1l", "1-1.5l", "1.5-2l", ">2l"), ordered=True),
            "Age": Legend("Holder's age", ("<25", "25-29", "30-35", ">35"), ordered=True),
            "Holders": Legend("Policyholders in the cell"),
            "Claims": Legend("Claims that they made"),
        },
        credit="L. A. Baxter, S. M. Coutts and G. A. F. Ross (1980), Applications of linear "
        "models in motor insurance, 21st International Congress of Actuaries, 11-29.",
        source="Insurance in the R package MASS.",
        formula="Claims ~ District + Group + Age",
        family="Poisson",
        options={"exposure": "Holders"},
    ),
    "medexp": Description(
        title="Medical spending in the RAND Health Insurance Experiment",
        text="A year's spending by each of 5,574 people. It is zero for 23% of them and very "
        "skewed for the rest: use Tweedie for everyone, or Gamma for those with med > 0.",
        columns={
            "med": Legend("Spending in constant dollars, without dental or outpatient mental care"),
            "lc": Legend("log(1 + coinsurance rate in per cent); 0 in most rows with idp = 1"),
            "idp": Legend("On a plan with an individual deductible", _NO_YES),
            "physlim": Legend("Has a physical limitation", _NO_YES),
            "ndisease": Legend("Chronic diseases"),
            "health": Legend("Self-rated health", ("excellent", "good", "fair", "poor"), True),
            "linc": Legend("Logarithm of the family's yearly income in dollars"),
            "lfam": Legend("Logarithm of the family's size"),
            "educdec": Legend("Years of schooling of the head of the household"),
            "age": Legend("Age in years"),
            "sex": Legend("Sex", ("male", "female")),
            "child": Legend("Under 18", _NO_YES),
        },
        credit="The RAND Corporation; extract by P. Deb and P. K. Trivedi (2002), Journal of "
        "Health Economics 21, 601-625.",
        source="Twelve columns of MedExp in the R package Ecdat.",
        formula="med ~ lc + health + age + sex",
        family="Tweedie",
    ),
    "randhie": Description(
        title="Visits to a doctor in the RAND Health Insurance Experiment",
        text="20,190 person-years from a trial that gave families health plans at random. The "
        "counts vary far more than a Poisson model allows. Where hlthg, hlthf and hlthp are all "
        "0, self-rated health is excellent.",
        columns={
            "mdvis": Legend("Outpatient visits to a doctor"),
            "lncoins": Legend("log(1 + coinsurance rate in per cent)"),
            "idp": Legend("1 on a plan with an individual deductible"),
            "lpi": Legend("Logarithm of the yearly payment for taking part, or 0"),
            "fmde": Legend("Logarithm of the spending at which care becomes free, or 0"),
            "physlm": Legend("1 with a physical limitation; a few values are fractions"),
            "disea": Legend("Chronic diseases"),
            "hlthg": Legend("1 if self-rated health is good"),
            "hlthf": Legend("1 if it is fair"),
            "hlthp": Legend("1 if it is poor"),
        },
        credit="The RAND Corporation; extract by A. C. Cameron and P. K. Trivedi (2005), "
        "Microeconometrics: Methods and Applications. Public domain.",
        source="statsmodels.datasets.randhie.",
        formula="mdvis ~ lncoins + idp + physlm + disea",
        family="NegativeBinomial",
    ),
    "ships": Description(
        title="Damage to cargo ships",
        text="Incidents of damage by type of ship, age and period. The six cells of the "
        'published table that saw no service are left out, so exposure="service" works as it is.',
        columns={
            "type": Legend("Type of ship", ("A", "B", "C", "D", "E")),
            "year": Legend("When built", ("1960-64", "1965-69", "1970-74", "1975-79"), True),
            "period": Legend("When in service", ("1960-74", "1975-79"), ordered=True),
            "service": Legend("Months of service, summed over the ships"),
            "incidents": Legend("Incidents of damage"),
        },
        credit="Published by P. McCullagh and J. A. Nelder (1983), Generalized Linear Models, "
        "section 6.3.2.",
        source="ships in the R package MASS, with labels for the codes of year and period.",
        formula="incidents ~ type + year + period",
        family="Poisson",
        options={"exposure": "service"},
    ),
}
