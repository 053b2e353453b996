"""Times each way of scoring and explaining beside XGBoost, for a small and a large model."""

import argparse
import ctypes
import json
import subprocess
import time
from collections.abc import Callable
from typing import Any

import database
import numpy as np
import xgboost
from shapes import SHAPES, Data
from training import load_shape

MODELS = {"100 trees, depth 6": (100, 6), "500 trees, depth 8": (500, 8)}
FITTED_ROWS = 500_000
ONE_CORE_ROWS = 200_000
SINGLE_CALLS = 2000
ONE_CORE = ("SET gbm.device = cpu", "SET gbm.max_threads = 1", "SET max_parallel_workers_per_gather = 0")


def report(what: str, rows: int, ours: float, peer: float | None = None) -> None:
    beside = f"{peer / rows * 1e6:12.3f}{peer / ours:7.1f}x" if peer else ""
    print(f"  {what:36}{ours / rows * 1e6:12.3f}{beside}", flush=True)


def timed(work: Callable[[], Any]) -> float:
    """The second of two runs."""
    work()
    start = time.perf_counter()
    work()
    return time.perf_counter() - start


def warm_seconds(statement: str, *settings: str) -> float:
    """The second of two runs in one session."""
    return database.seconds(statement, "SET jit = off", *settings, statement)


def single_row_seconds(booster: xgboost.Booster, x: np.ndarray) -> float:
    """XGBoost's C function, with the arguments made beforehand. Python's share is about 1 us a call."""
    fixed = {"type": 0, "training": False, "iteration_begin": 0, "iteration_end": 0, "strict_shape": False}
    config = json.dumps(fixed | {"missing": float("nan"), "cache_id": 0}).encode()
    rows = [json.dumps(x[r : r + 1].__array_interface__).encode() for r in range(SINGLE_CALLS)]
    results = [ctypes.byref(ctypes.c_void_p()) for _ in range(3)]
    predict = xgboost.core._LIB.XGBoosterPredictFromDense
    assert predict(booster.handle, rows[0], config, None, *results) == 0
    return timed(lambda: [predict(booster.handle, row, config, None, *results) for row in rows])


def lookups_per_second(select_list: str) -> float:
    script = f"\\set id random(0, {ONE_CORE_ROWS - 1})\nSELECT {select_list} FROM sample t WHERE id = :id;\n"
    command = ["pgbench", "-n", "-M", "prepared", "-T", "1", "-f", "-"]
    output = subprocess.run(command, input=script, capture_output=True, text=True, check=True).stdout
    return float(output.partition("tps = ")[2].split()[0])


def time_one_core(booster: xgboost.Booster, x: np.ndarray) -> None:
    booster.set_param({"device": "cpu", "nthread": 1})
    average = "SELECT avg(gbm_predict('bench', t)) FROM {} t"
    peer = timed(lambda: booster.inplace_predict(x[:ONE_CORE_ROWS]))
    for table, kind in ("sample", "real"), ("decimals", "numeric"):
        report(
            f"avg(gbm_predict), one core, {kind}", ONE_CORE_ROWS, warm_seconds(average.format(table), *ONE_CORE), peer
        )
    singly = warm_seconds(average.format("sample"), *ONE_CORE, "SET gbm.enable_batching = off")
    report("one call", ONE_CORE_ROWS, singly, single_row_seconds(booster, x) * ONE_CORE_ROWS / SINGLE_CALLS)
    share = np.median([lookups_per_second("gbm_predict('bench', t)") / lookups_per_second("x0") for _ in range(3)])
    print(f"  a primary-key lookup keeps {share:.0%} of its pgbench rate")


def time_text_columns(data: Data, trees: int, depth: int) -> None:
    """A third of the features become text with 24 levels, which XGBoost gets as category codes."""
    x, kinds = data.x[:ONE_CORE_ROWS].copy(), ["c" if f % 3 == 0 else "q" for f in range(data.x.shape[1])]
    x[:, ::3] = np.clip(np.floor(x[:, ::3] * 4), -12, 11) + 12
    words = np.array([f"level {level:02}" for level in range(24)], "S")
    columns = {f"x{f}": words[x[:, f].astype(int)] if kind == "c" else x[:, f] for f, kind in enumerate(kinds)}
    database.load("words", {**columns, "y": data.y}, slice(0, ONE_CORE_ROWS))
    settings = {"max_depth": depth, "learning_rate": 0.1}
    database.train("words", "y", settings | {"n_estimators": trees}, "words")
    fitted = xgboost.DMatrix(x, data.y[:ONE_CORE_ROWS], feature_types=kinds, enable_categorical=True)
    booster = xgboost.train(settings | {"objective": "binary:logistic"}, fitted, trees)
    booster.set_param({"nthread": 1})
    ours = warm_seconds("SELECT avg(gbm_predict('words', t)) FROM words t", *ONE_CORE)
    report("avg(gbm_predict), one core, text", ONE_CORE_ROWS, ours, timed(lambda: booster.inplace_predict(x)))


def time_explaining(booster: xgboost.Booster, x: np.ndarray, device: str, rows: int) -> None:
    booster.set_param({"device": device, "nthread": 1 if device == "cpu" else database.CPUS})
    peer = timed(lambda: booster.predict(xgboost.DMatrix(x[:rows]), pred_contribs=True))
    database.psql(
        "DROP TABLE IF EXISTS explained",
        f"CREATE UNLOGGED TABLE explained AS SELECT * FROM train WHERE id < {rows}",
        "VACUUM (FREEZE, ANALYZE) explained",
    )
    query = "SELECT count(*) FROM gbm_explain_batch('bench', 'explained', 'id')"
    ours = warm_seconds(query, *(ONE_CORE if device == "cpu" else ["SET gbm.device = cuda"]))
    report(f"gbm_explain_batch, {'one core' if device == 'cpu' else device}", rows, ours, peer)


def time_model(data: Data, rows: int, device: str, trees: int, depth: int) -> None:
    settings = {"device": device, "max_depth": depth, "learning_rate": 0.1}
    database.train(
        f"SELECT * FROM train WHERE id < {FITTED_ROWS}", "y", settings | {"n_estimators": trees, "exclude": ["id"]}
    )
    fitted = xgboost.DMatrix(data.x[:FITTED_ROWS], data.y[:FITTED_ROWS])
    booster = xgboost.train(settings | {"objective": "binary:logistic"}, fitted, trees)
    for each in dict.fromkeys([device, "cpu"]):
        parallel = (f"SET gbm.device = {each}", f"SET max_parallel_workers_per_gather = {database.CPUS - 1}")
        report(
            f"avg(gbm_predict), all cores, {each}",
            rows,
            warm_seconds("SELECT avg(gbm_predict('bench', t)) FROM train t", *parallel),
        )
    batch = "SELECT sum(key), avg(prediction) FROM gbm_predict_batch('bench', 'train', 'id')"
    report(f"gbm_predict_batch, {device}", rows, database.seconds(batch, f"SET gbm.device = {device}"))
    if device == "cuda":
        time_explaining(booster, data.x, device, min(rows, 4_000_000_000 // (trees << depth)))
    time_one_core(booster, data.x)
    time_text_columns(data, trees, depth)
    time_explaining(booster, data.x, "cpu", 10_000_000 // (trees << depth))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--device", choices=["cpu", "cuda"], help="default: the GPU if there is one")
    parser.add_argument("--rows", type=int, default=SHAPES["tall"].rows, help=f"at least {FITTED_ROWS}")
    arguments = parser.parse_args()
    device = database.start(arguments.device)
    data = load_shape(SHAPES["tall"]._replace(rows=arguments.rows))
    decimals = ", ".join(f"{column}::numeric AS {column}" for column in data.columns)
    database.psql(
        "DROP TABLE IF EXISTS sample, decimals",
        f"CREATE UNLOGGED TABLE sample AS SELECT * FROM train WHERE id < {ONE_CORE_ROWS}",
        f"CREATE UNLOGGED TABLE decimals AS SELECT {decimals} FROM sample",
        "ALTER TABLE sample ADD PRIMARY KEY (id)",
        f"ALTER TABLE train SET (parallel_workers = {database.CPUS - 1})",
        "VACUUM (FREEZE, ANALYZE) sample, decimals",
    )
    for name, (trees, depth) in MODELS.items():
        print(f"{name + ': us a row':38}{'pg_gbm':>12}{'XGBoost':>12} {xgboost.__version__}")
        time_model(data, arguments.rows, device, trees, depth)


if __name__ == "__main__":
    main()
