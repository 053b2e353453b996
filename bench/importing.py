"""Times gbm_import of large files, already in the server's memory, beside their own libraries' loading from memory."""

import json
import tempfile
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import catboost
import database
import lightgbm
import numpy as np
import xgboost

FILE_BYTES = 100_000_000
RNG = np.random.default_rng(1)
X, Y = RNG.normal(size=(100_000, 28)), RNG.normal(size=100_000)


def compare(name: str, content: bytes, load: Callable[[], Any]) -> None:
    start = time.perf_counter()
    load()
    peer = time.perf_counter() - start
    database.psql("DROP TABLE IF EXISTS file", "CREATE UNLOGGED TABLE file (content bytea)")
    database.psql("ALTER TABLE file ALTER content SET STORAGE EXTERNAL")
    row = database.COPY_HEADER + (1).to_bytes(2) + len(content).to_bytes(4) + content + b"\xff\xff"
    database.psql("COPY file FROM STDIN (FORMAT binary)", stdin=row)
    fetching = database.seconds("SELECT get_byte(content, 0) FROM file")
    ours = database.seconds("SELECT length(gbm_import(content)) FROM file") - fetching
    print(f"{name:18}{len(content) / 1e6:6.0f}{ours:10.2f}{peer:10.2f}", flush=True)


def time_xgboost() -> None:
    """A few trees are repeated, since training so many would take long."""
    model = json.loads(xgboost.train({"max_depth": 11}, xgboost.DMatrix(X, Y), 20).save_raw("json"))
    forest = model["learner"]["gradient_booster"]["model"]
    trees = forest["trees"]
    for encoding in "json", "ubj":
        count = len(trees)
        for _ in range(2):
            forest["trees"] = [trees[t % len(trees)] | {"id": t} for t in range(count)]
            forest |= {"tree_info": [0] * count, "iteration_indptr": list(range(count + 1))}
            forest["gbtree_model_param"]["num_trees"] = str(count)
            content = xgboost.Booster(model_file=bytearray(json.dumps(model).encode())).save_raw(encoding)
            count = count * FILE_BYTES // len(content)
        compare(f"XGBoost {encoding}", bytes(content), partial(xgboost.Booster, model_file=content))


def time_lightgbm() -> None:
    settings = {"num_leaves": 2000, "min_data_in_leaf": 1, "verbose": -1}
    head, _, rest = lightgbm.train(settings, lightgbm.Dataset(X, Y), 10).model_to_string().partition("Tree=0")
    trees, end, tail = ("Tree=0" + rest).partition("end of trees")
    copies, sizes = FILE_BYTES // len(trees), head.partition("tree_sizes=")[2].strip()
    text = head.replace(sizes, " ".join([sizes] * copies)) + trees * copies + end + tail
    compare("LightGBM", text.encode(), lambda: lightgbm.Booster(model_str=text))


def time_catboost() -> None:
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder) / "model.json"
        model = catboost.CatBoost({"iterations": 10, "depth": 10, "verbose": 0, "allow_writing_files": False})
        model.fit(X, Y).save_model(path, format="json")
        document = json.loads(path.read_text())
        document["oblivious_trees"] *= FILE_BYTES // len(json.dumps(document["oblivious_trees"], indent=2))
        path.write_text(json.dumps(document, indent=2))
        compare("CatBoost", path.read_bytes(), lambda: catboost.CatBoost().load_model(str(path), format="json"))


def main() -> None:
    database.start("cpu")
    print(f"{'':18}{'MB':>6}{'pg_gbm, s':>10}{'its own':>10}")
    time_xgboost()
    time_lightgbm()
    time_catboost()


if __name__ == "__main__":
    main()
