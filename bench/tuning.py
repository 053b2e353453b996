"""gbm_tune beside the defaults, and beside the time that XGBoost takes for the same trials."""

import argparse
import json
import math
import re
import subprocess
import time
from typing import Any

import accuracy
import database
import numpy as np
import xgboost

OBJECTIVES = {"binary": "binary:logistic", "multiclass": "multi:softprob", "regression": "reg:squarederror"}
SETTINGS = ["learning_rate", "max_depth", "min_child_weight", "reg_lambda", "subsample", "colsample_bynode"]


def tune(reference: Any, device: str) -> tuple[float, list[dict[str, Any]]]:
    """The seconds, and the trials that its notices describe."""
    arguments = accuracy.training_arguments(reference, {"device": device, "verbosity": 2})
    call = f"SELECT seconds FROM gbm_tune('bench', {', '.join(map(database.literal, arguments))})"
    result = subprocess.run(["psql", "-XqAt", "-c", call], capture_output=True, text=True, check=True)
    return float(result.stdout), [json.loads(trial) for trial in re.findall(r"tried (\{.*\})", result.stderr)]


def xgboost_seconds(reference: Any, trials: list[dict[str, Any]], device: str) -> float:
    """As many rounds and folds, with the data binned beforehand and no final fit."""
    table, y, _ = accuracy.training_frame(reference)
    table = table.astype(dict.fromkeys(table.select_dtypes(exclude=["number", "bool"]).columns, "category"))
    fixed: dict[str, Any] = {"device": device, "objective": OBJECTIVES[reference.task]}
    if reference.task != "regression":
        y = y.astype("category").cat.codes
    if reference.task == "multiclass":
        fixed["num_class"] = int(y.max()) + 1
    is_held = np.random.default_rng(1).random(len(y)) < (0.2 if trials[0]["folds"] > 1 else 0.15)
    fitted = xgboost.QuantileDMatrix(table[~is_held], y[~is_held], enable_categorical=True)
    held = xgboost.QuantileDMatrix(table[is_held], y[is_held], enable_categorical=True, ref=fitted)
    start = time.perf_counter()
    for trial in trials:
        for _ in range(trial["folds"]):
            settings, rounds = fixed | {name: trial[name] for name in SETTINGS}, trial["rounds_run"] // trial["folds"]
            xgboost.train(settings, fitted, rounds, evals=[(held, "held")], verbose_eval=False)
    return time.perf_counter() - start


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("sets", nargs="*")
    parser.add_argument("--device", choices=["cpu", "cuda"], help="default: the GPU if there is one")
    parser.add_argument("--no-peer", action="store_true")
    arguments = parser.parse_args()
    device = database.start(arguments.device)
    print(f"{'':14}{'loss over the defaults':>24}{'seconds':>9}{'XGBoost':>9} {xgboost.__version__}")
    ratios = []
    for reference in accuracy.references(arguments.sets):
        accuracy.load(reference.name)
        database.train(*accuracy.training_arguments(reference, {"device": device}))
        default = accuracy.test_loss(reference.name, reference.metric)
        seconds, trials = tune(reference, device)
        ratios.append(accuracy.test_loss(reference.name, reference.metric) / default)
        has_peer = reference.task in OBJECTIVES and not arguments.no_peer
        peer = f"{xgboost_seconds(reference, trials, device):9.1f}" if has_peer else ""
        print(f"{reference.name:14}{ratios[-1]:24.4f}{seconds:9.1f}{peer}", flush=True)
    print(f"geometric mean of the ratios: {math.prod(ratios) ** (1 / len(ratios)):.4f}")


if __name__ == "__main__":
    main()
