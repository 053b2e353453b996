"""Each objective and booster beside XGBoost or LightGBM, on the same data and settings: test loss and boosting time."""

import argparse
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import database
import numpy as np
import pandas as pd
from peers import fit_lightgbm, fit_xgboost, installed_peers
from scipy import special, stats
from shapes import DATA, TEST_ROWS, normal_features

SETTINGS = {"learning_rate": 0.1, "max_depth": 6}
LEAF_WISE = {"num_leaves": 63, "max_depth": -1}  # LightGBM's GPU trainer does not keep to a depth
GROUP_ROWS = 50
QUANTILES = [0.1, 0.5, 0.9]


class Table(NamedTuple):
    """The last `test_rows` are for testing."""

    name: str
    x: Any
    features: dict[str, Any]
    labels: dict[str, np.ndarray]
    test_rows: int


Loss = Callable[[np.ndarray, np.ndarray, dict[str, np.ndarray]], Any]  # of predictions, targets and the other labels


class Case(NamedTuple):
    name: str
    target: str
    loss: Loss
    options: dict[str, Any]  # pg_gbm and the peer both take these
    ours: dict[str, Any] | None = None
    theirs: dict[str, Any] | None = None
    peer: str = "xgboost"
    seeds: int = 1  # where luck moves the loss by percents, it is a mean


def rmse(p: np.ndarray, y: np.ndarray, _: object) -> Any:
    return np.sqrt(np.mean((p - y) ** 2))


def log_loss(p: np.ndarray, y: np.ndarray, _: object) -> Any:
    return -np.mean(special.xlogy(y, p) + special.xlogy(1 - y.astype(float), 1 - p))


def class_loss(p: np.ndarray, y: np.ndarray, _: object) -> Any:
    return -np.mean(np.log(p[np.arange(len(y)), y] / p.sum(1)))


def pinball(p: np.ndarray, y: np.ndarray, _: object) -> Any:
    errors = y[:, None] - p
    return np.mean(np.maximum(errors * QUANTILES, errors * (np.array(QUANTILES) - 1)))


def poisson_deviance(p: np.ndarray, y: np.ndarray, _: object) -> Any:
    return 2 * np.mean(special.kl_div(y, p))


def one_minus_auc(p: np.ndarray, y: np.ndarray, _: object) -> Any:
    return 1 - stats.mannwhitneyu(p[y], p[~y]).statistic / y.sum() / (~y).sum()


def one_minus_ndcg(p: np.ndarray, y: np.ndarray, labels: dict[str, np.ndarray]) -> Any:
    rows = pd.DataFrame({"query": labels["query"], "score": p, "gain": 2.0**y - 1})

    def gain_by(column: str) -> Any:
        top = rows.sort_values(column, ascending=False, kind="stable").groupby("query").head(10)
        return (top.gain / np.log2(top.groupby("query").cumcount() + 2)).groupby(top["query"]).sum()

    return 1 - (gain_by("score") / gain_by("gain")).fillna(1).mean()


def one_minus_map(p: np.ndarray, y: np.ndarray, _: object) -> Any:
    hits = np.take_along_axis(y.reshape(-1, GROUP_ROWS), np.argsort(-p.reshape(-1, GROUP_ROWS)), 1)
    return 1 - np.mean((hits * hits.cumsum(1) / np.arange(1, GROUP_ROWS + 1)).sum(1) / hits.sum(1))


def cox_loss(p: np.ndarray, y: np.ndarray, labels: dict[str, np.ndarray]) -> Any:
    """Less the loss of a constant model, which would swamp it; so it is negative."""
    order = np.argsort(-y)
    at_risk = np.cumsum(p[order], dtype=float) / np.arange(1, len(y) + 1)
    return np.mean(np.log(at_risk / p[order])[labels["seen"][order]])


def aft_loss(p: np.ndarray, y: np.ndarray, labels: dict[str, np.ndarray]) -> Any:
    z = np.log(y / p)
    return -np.mean(np.where(labels["seen"], stats.norm.logpdf(z), stats.norm.logsf(z)))


def named(objective: str, target: str, loss: Loss, ours: dict[str, Any] | None = None, **more: Any) -> Case:
    peer = "xgboost" if ":" in objective else "lightgbm"
    growth = LEAF_WISE if peer == "lightgbm" else {}
    return Case(objective, target, loss, {"objective": objective, **growth, **more}, ours, None, peer)


BINARY = {"objective": "binary:logistic"}
GENERATED_CASES = [
    named("reg:squarederror", "value", rmse),
    named("reg:squaredlogerror", "amount", lambda p, y, _: rmse(np.log1p(np.maximum(p, 0)), np.log1p(y), _)),
    named("reg:absoluteerror", "value", lambda p, y, _: np.mean(abs(p - y))),
    named("huber", "value", lambda p, y, _: np.mean(special.huber(1, p - y)), alpha=1),
    named("reg:pseudohubererror", "value", lambda p, y, _: np.mean(special.pseudo_huber(1, p - y))),
    named("reg:quantileerror", "value", pinball, quantile_alpha=QUANTILES),
    named("mape", "amount", lambda p, y, _: np.mean(abs(p - y) / np.maximum(y, 1)), lambda_l2=0),
    named("count:poisson", "count", poisson_deviance),
    named("reg:gamma", "amount", lambda p, y, _: 2 * np.mean(y / p - 1 - np.log(y / p))),
    named("reg:tweedie", "claims", lambda p, y, _: 4 * np.mean((np.sqrt(y) - np.sqrt(p)) ** 2 / np.sqrt(p))),
    named("binary:logistic", "flag", log_loss),
    named("reg:logistic", "share", log_loss),
    named("multi:softprob", "kind", class_loss, num_class=3),
    named("multiclassova", "kind", class_loss, num_class=3),
    named("rank:ndcg", "grade", one_minus_ndcg, {"group": "query"}),
    named("rank:map", "flag", one_minus_map, {"group": "query"}),
    named("rank:pairwise", "grade", one_minus_ndcg, {"group": "query"}),
    named("survival:cox", "time", cox_loss, {"event": "seen"}),
    named("survival:aft", "time", aft_loss, {"event": "seen"}),
    Case("multi-target", "several", rmse, {}),
    Case("multi-label", "several_flags", log_loss, BINARY),
    Case("1 in 1,000 (1 - AUC)", "rare", one_minus_auc, BINARY),
    Case("outliers", "spiked", lambda p, y, _: np.median(abs(p - y)), {"learning_rate": 0.5}),
    Case("dart", "flag", log_loss, BINARY | {"booster": "dart", "rate_drop": 0.1}, seeds=5),
    Case("forest", "flag", log_loss, BINARY | {"num_parallel_tree": 4, "subsample": 0.7, "colsample_bynode": 0.7}),
    Case("lossguide", "flag", log_loss, BINARY | {"grow_policy": "lossguide", "max_leaves": 63, "max_depth": 0}),
    Case("symmetric, depth 8", "flag", log_loss, BINARY, {"grow_policy": "symmetric", "max_depth": 8}),
    Case("gradient_based", "flag", log_loss, BINARY | {"sampling_method": "gradient_based", "subsample": 0.2}),
    Case("monotone", "flag", log_loss, BINARY, {"monotone_constraints": {"x0": 1}}, {"monotone_constraints": "(1)"}),
    Case(
        "min_child_samples",
        "flag",
        log_loss,
        {"objective": "binary", "min_data_in_leaf": 500} | LEAF_WISE,
        peer="lightgbm",
    ),
]


def generated(rows: int) -> Table:
    x, z = normal_features(rows + TEST_ROWS, 20, 3)
    rng, value = np.random.default_rng(2), z[:, 0]
    unit = value / value.std()
    life, watch = np.exp(unit), np.exp(rng.normal(0.5, 1, len(x)))
    count = rng.poisson(np.exp(unit / 2)).astype(np.int32)
    labels = {
        "value": value,
        "amount": np.exp(unit / 2 + 1),
        "count": count,
        "claims": rng.gamma(count, 1),
        "flag": unit > 0,
        "share": special.expit(unit),
        "kind": z.argmax(1).astype(np.int32),
        "grade": np.digitize(unit, [0, 1, 1.5, 2]).astype(np.int32),
        "query": np.arange(len(x), dtype=np.int32) // GROUP_ROWS,
        "time": np.minimum(life, watch),
        "seen": life < watch,
        "several": z,
        "several_flags": (z > 0).astype(np.float32),
        "rare": value > np.quantile(value, 0.999),
        "spiked": np.where(np.arange(len(x)) < 5, 1e9, value),
    }
    return Table("generated", x, {f"x{f}": x[:, f] for f in range(x.shape[1])}, labels, TEST_ROWS)


def public(name: str) -> tuple[Any, int]:
    table = pd.read_csv(DATA / f"{name}.csv.gz")
    is_test = table.pop("is_test").astype(str).str.lower().str.startswith("t")
    return pd.concat([table[~is_test], table[is_test]]), int(is_test.sum())


def suites(rows: int) -> Iterator[tuple[Table, list[Case]]]:
    yield generated(rows), GENERATED_CASES
    if not DATA.exists():
        print("lambdarank and car_claims skipped: GBM_DATA does not name a folder of data sets")
        return
    table, test_rows = public("lambdarank")
    x = np.array([text.strip("{}").split(",") for text in table.features], np.float32)
    labels = {"query": table.query_id.to_numpy(np.int32), "grade": table.relevance.to_numpy(np.int32)}
    yield (
        Table("lambdarank", x, {"x": x}, labels, test_rows),
        [named("rank:ndcg", "grade", one_minus_ndcg, {"group": "query"})],
    )

    table, test_rows = public("car_claims")
    labels = {"count": table.pop("claim_count").to_numpy(np.int32), "exposure": table.pop("exposure").to_numpy()}
    frame = table.drop(columns="id").apply(lambda c: c if c.dtype.kind in "if" else c.astype("category"))
    features = {
        n: c.to_numpy(float) if c.dtype.kind in "if" else c.to_numpy(str).astype("U5") for n, c in frame.items()
    }
    features = {n: np.char.ljust(c, 5, "_").astype("S") if c.dtype.kind == "U" else c for n, c in features.items()}
    yield (
        Table("car_claims", frame, features, labels, test_rows),
        [named("count:poisson", "count", poisson_deviance, {"exposure": "exposure"})],
    )


def peer_labels(case: Case, labels: dict[str, np.ndarray]) -> dict[str, Any]:
    y, ours = labels[case.target].astype(np.float32), case.ours or {}
    if case.name == "survival:aft":
        return {"label_lower_bound": y, "label_upper_bound": np.where(labels["seen"], y, np.inf)}
    given = {"label": np.where(labels["seen"], y, -y) if "event" in ours else y}
    return (
        given
        | ({"qid": np.unique(labels["query"], return_inverse=True)[1]} if "group" in ours else {})
        | offsets(case, labels)
    )


def offsets(case: Case, labels: dict[str, np.ndarray]) -> dict[str, Any]:
    """XGBoost fits no base beside an offset, so it is given a fair one."""
    return {"base_margin": np.log(labels["exposure"] * 0.155)} if "exposure" in (case.ours or {}) else {}


def measure(table: Table, case: Case, device: str, rounds: int, seed: int) -> list[float]:
    """Our loss, the peer's, our seconds and the peer's."""
    split = len(table.x) - table.test_rows
    train, test = (
        {name: values[part] for name, values in table.labels.items()} for part in (slice(split), slice(split, None))
    )
    options = SETTINGS | case.options | {"device": device, "seed": seed}
    ours = options | (case.ours or {}) | {"n_estimators": rounds, "features": list(table.features)}
    source = (
        f'SELECT *, "{case.target}"::int AS y FROM train'
        if "group" in ours
        else f'SELECT *, "{case.target}" AS y FROM train'
    )
    database.train(source, "y", ours | {"n_estimators": 1})
    seconds = database.train(source, "y", ours)["boost_seconds"]
    our_loss = case.loss(database.predict("test"), test[case.target], test)

    fit_peer = fit_xgboost if case.peer == "xgboost" else fit_lightgbm
    fit = fit_peer(options | (case.theirs or {}), rounds, table.x[:split], **peer_labels(case, train))
    their_loss = case.loss(fit.predict(table.x[split:], **offsets(case, test)), test[case.target], test)
    return [our_loss, their_loss, seconds, fit.boost_seconds]


def compare(table: Table, case: Case, device: str, rounds: int) -> None:
    runs = [measure(table, case, device, rounds, seed) for seed in range(case.seeds)]
    ours, theirs, seconds, their_seconds = np.mean(runs, 0)
    losses = f"{ours:11.5f}{theirs:11.5f}{(ours - theirs) / abs(theirs):+8.1%}"
    times = f"{seconds:8.3f}{their_seconds:8.3f}{their_seconds / seconds:7.1f}x"
    print(f"{table.name:11}{case.name:22}{losses}{times}  {case.peer}", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("cases", nargs="*", help="default: all")
    parser.add_argument("--device", choices=["cpu", "cuda"], help="default: the GPU if there is one")
    parser.add_argument("--rows", type=int, default=500_000)
    parser.add_argument("--rounds", type=int, default=100)
    arguments = parser.parse_args()
    device = database.start(arguments.device)
    fit_xgboost({"device": device}, 1, np.eye(9), label=np.arange(9))
    print(f"{'data':11}{'case':22}{'loss':>11}{'peer':>11}{'':8}{'boost s':>8}{'peer':>8}")
    for table, cases in suites(arguments.rows):
        split, columns = len(table.x) - table.test_rows, table.features | table.labels
        database.load("train", columns, slice(0, split))
        database.load("test", columns, slice(split, len(table.x)))
        for case in cases:
            if case.peer in installed_peers() and case.name in (arguments.cases or [case.name]):
                compare(table, case, device, arguments.rounds)


if __name__ == "__main__":
    main()
