"""The benchmark shapes and their data. The last TEST_ROWS rows of each are for testing."""

import os
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from database import CPUS, Column, SparseRows
from scipy import sparse

TEST_ROWS = 100_000
DATA = Path(os.environ.get("GBM_DATA", "../shared/data"))


class Data(NamedTuple):
    columns: dict[str, Column]  # the features, as PostgreSQL gets them
    x: Any  # the same, as the peers get them
    y: np.ndarray


class Shape(NamedTuple):
    make: Callable[["Shape"], Data]
    rows: int
    features: int
    classes: int  # 0: regression
    rounds: int
    depth: int  # 0: leaf-wise, with 255 leaves
    column_share: float = 1  # of each tree
    least_for_sets: int = 4  # with fewer categories, a split takes just one


def signal(x: np.ndarray, outputs: int) -> np.ndarray:
    """Each output is a sum of 40 products of a sine and a tanh of random features."""
    pick = np.random.default_rng(1)
    z = np.zeros((len(x), outputs), np.float32)
    for k in range(outputs):
        for a, b in pick.integers(x.shape[1], size=(40, 2)):
            weight, first, second = pick.normal(size=3).astype(np.float32)
            z[:, k] += weight * np.sin(x[:, a] + first) * np.tanh(x[:, b] + second)
    return z


def normal_features(rows: int, features: int, outputs: int) -> tuple[np.ndarray, np.ndarray]:
    """Normal features, and their signal plus normal noise."""
    x, z = np.empty((rows, features), np.float32), np.empty((rows, outputs), np.float32)

    def fill(start: int) -> None:
        part, rng = slice(start, start + 25_000), np.random.default_rng(start)
        rng.standard_normal(out=x[part], dtype=np.float32)
        z[part] = signal(x[part], outputs) + rng.standard_normal(z[part].shape, dtype=np.float32)

    with ThreadPoolExecutor(CPUS) as pool:
        list(pool.map(fill, range(0, rows, 25_000)))
    return x, z


def as_columns(x: np.ndarray) -> dict[str, Column]:
    return {"x": x} if x.shape[1] > 1000 else {f"x{f}": x[:, f] for f in range(x.shape[1])}


def dense(shape: Shape) -> Data:
    x, z = normal_features(shape.rows + TEST_ROWS, shape.features, shape.classes if shape.classes > 2 else 1)
    y = z.argmax(1).astype(np.int32) if shape.classes > 2 else z[:, 0] > 0 if shape.classes else z[:, 0]
    return Data(as_columns(x), x, y)


def narrow(shape: Shape) -> Data:
    """Small integers, with 2 to about 50 values each."""
    data = dense(shape)
    x = np.rint(data.x * np.linspace(0.2, 6, shape.features, dtype=np.float32))
    return Data({f"x{f}": x[:, f].astype(np.int16) for f in range(shape.features)}, x, data.y)


def skewed(shape: Shape) -> Data:
    """Log-normal features, every second one 90% zero, and noise with heavy tails."""
    data = dense(shape)
    x = np.exp(3 * data.x)
    x[:, ::2] *= data.x[:, ::2] > 1.28
    return Data(as_columns(x), x, data.y + np.random.default_rng(1).standard_t(2.5, len(x)).astype(np.float32))


def thin(shape: Shape) -> Data:
    """One value in each run of 200 features. One feature in 20 has an effect."""
    rng, rows, filled = np.random.default_rng(1), shape.rows + TEST_ROWS, shape.features // 200
    indices = rng.integers(200, size=(rows, filled), dtype=np.int32) + np.arange(filled, dtype=np.int32) * 200
    values = rng.random((rows, filled), dtype=np.float32) + 0.5
    effects = (rng.normal(size=shape.features) * 2 * (rng.random(shape.features) < 0.05)).astype(np.float32)
    y = (effects[indices] * values).sum(1) + rng.normal(size=rows) > 0
    x = sparse.csr_matrix((values.ravel(), indices.ravel(), np.arange(rows + 1) * filled), (rows, shape.features))
    return Data({"x": SparseRows(indices, values, shape.features)}, x, y)


def flights(shape: Shape) -> Data:
    """Flights drawn with replacement and moved by a few minutes; test rows come from other flights."""
    rng, table = np.random.default_rng(1), pd.read_csv(DATA / "flights.csv.gz", parse_dates=["time_hour"])
    is_test = table.pop("is_test").astype(str).str.lower().str.startswith("t")
    picks = np.concatenate([rng.choice(table.index[~is_test], shape.rows), rng.choice(table.index[is_test], TEST_ROWS)])
    y = table.pop("is_late").astype(str).str.lower().str.startswith("t").to_numpy()[picks]
    columns: dict[str, Column] = {}
    x = {}
    for name, values in table.drop(columns="id").items():
        if name == "time_hour":
            times = values.dt.tz_localize(None).to_numpy("datetime64[us]")[picks]
            columns[name], x[name] = times, times.astype("datetime64[s]").astype(np.float64)
        elif values.dtype.kind == "i":
            jitter = rng.integers(-5, 6, len(picks)) if name.startswith("sched") else 0
            columns[name] = x[name] = (values.to_numpy()[picks] + jitter).astype(np.int32)
        else:
            codes, levels = pd.factorize(values.str.pad(values.str.len().max(), fillchar="_"))
            columns[name] = np.array(list(levels), "S")[codes[picks]]
            x[name] = pd.Categorical.from_codes(codes[picks], range(len(levels)))
    return Data(columns, pd.DataFrame(x), y)


SHAPES = {
    "tall": Shape(dense, 10_000_000, 28, 2, 500, 8),
    "leafwise": Shape(dense, 10_000_000, 28, 2, 200, 0),
    "wide": Shape(dense, 400_000, 2000, 2, 100, 8),
    "classes": Shape(dense, 600_000, 54, 7, 100, 8),
    "small": Shape(dense, 100_000, 20, 0, 500, 6),
    "mixed": Shape(flights, 10_000_000, 13, 2, 100, 10),
    "onehot": Shape(flights, 10_000_000, 13, 2, 100, 10, least_for_sets=1_000_000),
    "sparse": Shape(thin, 1_000_000, 10_000, 2, 100, 8),
    "narrow": Shape(narrow, 5_000_000, 13, 2, 200, 8),
    "skewed": Shape(skewed, 2_000_000, 40, 0, 200, 8),
    "deep": Shape(dense, 2_000_000, 28, 2, 100, 12),
    "hundred": Shape(dense, 200_000, 30, 100, 30, 6),
    "sampled": Shape(dense, 500_000, 1200, 2, 200, 6, 0.1),
    "tiny": Shape(dense, 1000, 20, 0, 100, 6),
}
