"""Loads each shape and prints pg_gbm and the peers side by side: seconds to read and bin, to boost, and test loss."""

import argparse
import functools
import importlib
from typing import Any

import database
import numpy as np
from peers import PEERS, installed_peers
from shapes import SHAPES, TEST_ROWS, Data, Shape


def loss(shape: Shape, predicted: np.ndarray, y: np.ndarray) -> float:
    """RMSE, or log loss for classes."""
    if not shape.classes:
        return float(np.sqrt(np.mean((predicted - y) ** 2)))
    likelihood = predicted[np.arange(len(y)), y] if shape.classes > 2 else np.where(y, predicted, 1 - predicted)
    return float(-np.mean(np.log(likelihood)))


def report(name: str, trainer: str, read: float, boost: float, test_loss: float, more: str = "") -> None:
    print(f"{name:9}{trainer:16}{read:8.3f}{boost:9.3f}{test_loss:10.4f}  {more}", flush=True)


def options_for(shape: Shape, device: str) -> dict[str, Any]:
    options: dict[str, Any] = {"device": device, "n_estimators": shape.rounds, "learning_rate": 0.1}
    options |= {"colsample_bytree": shape.column_share, "max_cat_to_onehot": shape.least_for_sets}
    options |= {"max_depth": shape.depth} if shape.depth else {"num_leaves": 255}
    return options | ({"objective": "multi:softprob"} if shape.classes > 2 else {})


@functools.lru_cache(maxsize=1)
def load_shape(shape: Shape) -> Data:
    data = shape.make(shape)
    database.load("train", data.columns | {"y": data.y}, slice(0, shape.rows))
    database.load("test", data.columns, slice(shape.rows, shape.rows + TEST_ROWS))
    return data


def run_shape(name: str, shape: Shape, device: str, peers: list[str]) -> None:
    data = load_shape(Shape(*shape[:4], rounds=0, depth=0))  # neighbours with the same data share it
    options, y_test = options_for(shape, device), data.y[shape.rows :]
    database.train("train", "y", options | {"n_estimators": 1})  # warms the context and the table
    summary = database.train("train", "y", options)
    ours = loss(shape, database.predict("test"), y_test)
    report(name, "pg_gbm", summary["read_seconds"], summary["boost_seconds"], ours)

    for peer in peers:
        y, title = data.y.astype(np.float32), f"{peer} {importlib.import_module(peer).__version__}"
        try:
            PEERS[peer](shape._replace(rounds=2), device, data.x[:20_000], y[:20_000])
            fit = PEERS[peer](shape, device, data.x[: shape.rows], y[: shape.rows])
        except Exception as error:  # each library has a type of its own
            print(f"{name:9}{title:16} failed: {str(error)[:200]}", flush=True)
            continue
        ratio = f"{fit.boost_seconds / summary['boost_seconds']:.1f}x our boosting time"
        report(
            name,
            title,
            fit.bin_seconds,
            fit.boost_seconds,
            loss(shape, fit.predict(data.x[shape.rows :]), y_test),
            ratio,
        )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("shapes", nargs="+", choices=SHAPES)
    parser.add_argument("--device", choices=["cpu", "cuda"], help="default: the GPU if there is one")
    parser.add_argument("--peers", nargs="*", choices=PEERS, default=installed_peers())
    parser.add_argument("--rows", type=int, help="instead of the shape's own")
    parser.add_argument("--rounds", type=int, help="instead of the shape's own")
    arguments = parser.parse_args()
    device = database.start(arguments.device)
    print(f"{'shape':9}{'trainer':16}{'read s':>8}{'boost s':>9}{'test loss':>10}")
    for name in arguments.shapes:
        shape = SHAPES[name]
        shape = shape._replace(rows=arguments.rows or shape.rows, rounds=arguments.rounds or shape.rounds)
        run_shape(name, shape, device, arguments.peers)


if __name__ == "__main__":
    main()
