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
    parameters |= {"colsample_bytree": shape.column_share, "max_cat_to_onehot": shape.least_for_sets}
    if shape.classes > 2:
        parameters |= {"objective": "multi:softprob", "num_class": shape.classes}
    elif shape.classes:
        parameters |= {"objective": "binary:logistic"}
    if not shape.depth:
        parameters |= {"grow_policy": "lossguide", "max_leaves": 255}
    return fit_xgboost(parameters, shape.rounds, x, label=y)


def fit_lightgbm(parameters: dict[str, Any], rounds: int, x: Any, library: str = "lightgbm", **labels: Any) -> Fit:
    """With XGBoost's defaults where the two differ. Falcata has the same interface."""
    lightgbm = importlib.import_module(library)

    parameters = {"verbose": -1, "lambda_l2": 1, "min_data_in_leaf": 1, "min_sum_hessian_in_leaf": 1} | parameters

    def boost(data: Any) -> Callable[[Any], np.ndarray]:
        model = lightgbm.train(parameters, data, rounds)
        return lambda rows: np.asarray(model.predict(rows))

    return timed(lambda: lightgbm.Dataset(x, params=parameters, **labels).construct(), boost)


def lightgbm_parameters(shape: Shape, device: str) -> dict[str, Any]:
    parameters: dict[str, Any] = {"device": device, "max_depth": shape.depth or -1}
    parameters |= {"num_leaves": 2**shape.depth if shape.depth else 255, "feature_fraction": shape.column_share}
    parameters["max_cat_to_onehot"] = shape.least_for_sets
    if shape.classes > 2:
        parameters |= {"objective": "multiclass", "num_class": shape.classes}
    elif shape.classes:
        parameters |= {"objective": "binary"}
    return parameters


def lightgbm_on_shape(shape: Shape, device: str, x: Any, y: np.ndarray) -> Fit:
    return fit_lightgbm(lightgbm_parameters(shape, device), shape.rounds, x, label=y)


def falcata_on_shape(shape: Shape, device: str, x: Any, y: np.ndarray) -> Fit:
    """In its fastest mode, which takes no column of more than 256 categories."""
    parameters = lightgbm_parameters(shape, device) | ({} if hasattr(x, "columns") else {"quant_mode": "stochastic"})
    return fit_lightgbm(parameters, shape.rounds, x, "falcata", label=y)


def catboost_on_shape(shape: Shape, device: str, x: Any, y: np.ndarray) -> Fit:
    import catboost

    parameters: dict[str, Any] = {"task_type": "GPU" if device == "cuda" else "CPU", "iterations": shape.rounds}
    parameters |= {"learning_rate": 0.1, "l2_leaf_reg": 1, "bootstrap_type": "No", "boosting_type": "Plain"}
    parameters |= {"loss_function": "MultiClass" if shape.classes > 2 else "Logloss" if shape.classes else "RMSE"}
    parameters |= (
        {"depth": shape.depth} if shape.depth else {"grow_policy": "Lossguide", "max_leaves": 255, "depth": 16}
    )
    parameters |= {"rsm": shape.column_share} if device == "cpu" else {}
    texts = list(x.select_dtypes("category").columns) if hasattr(x, "columns") else None

    def make_data() -> Any:
        pool = catboost.Pool(x, y, cat_features=texts)
        pool.quantize(border_count=254)
        return pool

    def boost(data: Any) -> Callable[[Any], np.ndarray]:
        model = catboost.CatBoost(parameters | {"verbose": 0, "allow_writing_files": False}).fit(data)
        kind = "Probability" if shape.classes else "RawFormulaVal"
        return lambda rows: model.predict(rows, prediction_type=kind)[..., 1 if shape.classes == 2 else slice(None)]

    return timed(make_data, boost)


PEERS = {
    "xgboost": xgboost_on_shape,
    "falcata": falcata_on_shape,
    "lightgbm": lightgbm_on_shape,
    "catboost": catboost_on_shape,
}


def installed_peers() -> list[str]:
    return [name for name in PEERS if importlib.util.find_spec(name)]
