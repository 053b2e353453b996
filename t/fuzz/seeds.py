"""Writes small models of the real libraries into a folder, for the importers' fuzzer to start from."""

import sys
from pathlib import Path

import catboost
import lightgbm
import numpy as np
import pandas as pd
import xgboost

folder = Path(sys.argv[1])
rng = np.random.default_rng(1)
x = pd.DataFrame({"a": rng.random(90), "c": pd.Categorical(rng.choice(list("pqr"), 90))})
y = (x["a"] * 2).astype(int) + (x["c"] == "p")

for name, more in {"trees": {}, "dart": {"booster": "dart", "objective": "multi:softprob", "num_class": 3}}.items():
    model = xgboost.train({"max_depth": 2} | more, xgboost.DMatrix(x, y, enable_categorical=True), 1)
    for ending in "json", "ubj":
        model.save_model(folder / f"{name}.{ending}")
small = {"num_leaves": 3, "min_data_in_leaf": 1, "min_data_per_group": 1, "verbose": -1}
lightgbm.train(small, lightgbm.Dataset(x, y), 2).save_model(folder / "lightgbm.txt")
for policy in "SymmetricTree", "Depthwise":
    pool = catboost.Pool(x, y, cat_features=["c"])
    settings = {"iterations": 2, "depth": 2, "one_hot_max_size": 9, "border_count": 3, "grow_policy": policy}
    model = catboost.CatBoost(settings | {"verbose": 0, "allow_writing_files": False}).fit(pool)
    model.save_model(str(folder / f"{policy}.json"), format="json", pool=pool)
