"""The other libraries, at their best: data already in memory, and on the GPU a warm context."""

import importlib.util
import time
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from shapes import Shape


class Fit(NamedTuple):
    bin_seconds: float
    boost_seconds: float
    predict: Callable[..., np.ndarray]


def timed(make_data: Callable[[], Any], boost: Callable[[Any], Callable[[Any], np.ndarray]]) -> Fit:
    start = time.perf_counter()
    data = make_data()
    binned = time.perf_counter()
    predict = boost(data)
    return Fit(binned - start, time.perf_counter() - binned, predict)


def fit_xgboost(parameters: dict[str, Any], rounds: int, x: Any, **labels: Any) -> Fit:
    import xgboost

    def make_data() -> Any:
        if parameters["device"] == "cuda" and isinstance(x, np.ndarray) and "label_lower_bound" not in labels:
            import cupy

            return xgboost.QuantileDMatrix(cupy.asarray(x), **labels)
        return xgboost.QuantileDMatrix(x, enable_categorical=True, **labels)

    def boost(data: Any) -> Callable[[Any], np.ndarray]:
        model = xgboost.train(parameters, data, rounds)
        return lambda rows, **more: model.predict(xgboost.DMatrix(rows, enable_categorical=True, **more))

    return timed(make_data, boost)


def xgboost_on_shape(shape: Shape, device: str, x: Any, y: np.ndarray) -> Fit:
    parameters: dict[str, Any] = {"device": device, "eta": 0.1, "max_depth": shape.depth}
    if shape.classes > 2:
        parameters |= {"objective": "multi:softprob", "num_class": shape.classes}
    elif shape.classes:
        parameters |= {"objective": "binary:logistic"}
    if not shape.depth:
        parameters |= {"grow_policy": "lossguide", "max_leaves": 255}
    return fit_xgboost(parameters, shape.rounds, x, label=y)


def fit_lightgbm(parameters: dict[str, Any], rounds: int, x: Any, **labels: Any) -> Fit:
    """With XGBoost's defaults where the two differ."""
    import lightgbm

    parameters = {"verbose": -1, "lambda_l2": 1, "min_data_in_leaf": 1, "min_sum_hessian_in_leaf": 1} | parameters

    def boost(data: Any) -> Callable[[Any], np.ndarray]:
        model = lightgbm.train(parameters, data, rounds)
        return lambda rows: np.asarray(model.predict(rows))

    return timed(lambda: lightgbm.Dataset(x, params=parameters, **labels).construct(), boost)


def lightgbm_on_shape(shape: Shape, device: str, x: Any, y: np.ndarray) -> Fit:
    parameters: dict[str, Any] = {"device": device, "max_depth": shape.depth or -1}
    parameters |= {"num_leaves": 2**shape.depth if shape.depth else 255}
    if shape.classes > 2:
        parameters |= {"objective": "multiclass", "num_class": shape.classes}
    elif shape.classes:
        parameters |= {"objective": "binary"}

    return fit_lightgbm(parameters, shape.rounds, x, label=y)


PEERS = {"xgboost": xgboost_on_shape, "lightgbm": lightgbm_on_shape}


def installed_peers() -> list[str]:
    return [name for name in PEERS if importlib.util.find_spec(name)]
