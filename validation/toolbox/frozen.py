"""The data and the answers that reference.R wrote, for the tests."""

import json
from pathlib import Path

import pandas as pd

HERE = Path(__file__).parent
DATA = pd.read_csv(HERE / "data.csv")
R = json.loads((HERE / "reference.json").read_text())
