"""gbm_train with no options on the public data sets, beside the best score of any peer with its own defaults."""

import argparse
import gzip
import json
import math
import time
from typing import Any

import database
import pandas as pd
from shapes import DATA


def load(name: str) -> None:
    database.psql(f"DROP TABLE IF EXISTS {name}", (DATA / f"{name}.sql").read_text())
    rows = gzip.decompress((DATA / f"{name}.csv.gz").read_bytes())
    database.psql(f"COPY {name} FROM STDIN (FORMAT csv, HEADER)", f"ANALYZE {name}", stdin=rows)


def training_frame(reference: Any) -> tuple[pd.DataFrame, pd.Series, pd.Series | None]:
    """The features, the target and any groups, as the peers get them."""
    table = pd.read_csv(DATA / f"{reference.name}.csv.gz")
    table = table[~table.pop("is_test").astype(str).str.lower().str.startswith("t")].drop(columns="id")
    y, group = table.pop(reference.target), table.pop("query_id") if reference.task == "ranking" else None
    if group is not None:
        table = pd.DataFrame([list(map(float, array[1:-1].split(","))) for array in table.iloc[:, 0]])
    for column in table.columns[table.columns.astype(str).str.contains("_date$|^time_")]:
        table[column] = pd.to_datetime(table[column]).astype("int64")
    return table, y, group


def catboost_seconds(reference: Any, device: str) -> float:
    import catboost

    table, y, group = training_frame(reference)
    texts = list(table.select_dtypes(exclude=["number", "bool"]).columns)
    table[texts] = table[texts].fillna("")
    kind = {"regression": catboost.CatBoostRegressor, "ranking": catboost.CatBoostRanker}
    model = kind.get(reference.task, catboost.CatBoostClassifier)(
        verbose=0, allow_writing_files=False, task_type="GPU" if device == "cuda" else "CPU"
    )
    start = time.perf_counter()
    model.fit(catboost.Pool(table, y, cat_features=texts, group_id=group))
    return time.perf_counter() - start


def test_loss(name: str, metric: str) -> float:
    """For NDCG, its reciprocal."""
    test = f"gbm_evaluate('bench', 'SELECT * FROM {name} WHERE is_test')"
    value = float(database.psql(f"SELECT value FROM {test} WHERE metric IN ('{metric}', 'm{metric}')"))
    return 1 / value if metric.startswith("ndcg") else value


def training_arguments(reference: Any, options: dict[str, Any]) -> tuple[str, str, dict[str, Any]]:
    options = options | {"exclude": ["is_test"]} | ({"group": "query_id"} if reference.task == "ranking" else {})
    return f"SELECT * FROM {reference.name} WHERE NOT is_test", reference.target, options


def references(names: list[str]) -> list[Any]:
    table = pd.read_csv(DATA / "reference.tsv", sep="\t")
    return [row for row in table.itertuples() if not names or row.name in names]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("sets", nargs="*")
    parser.add_argument("--device", choices=["cpu", "cuda"], help="default: the GPU if there is one")
    parser.add_argument("--catboost", action="store_true", help="time CatBoost's defaults on the same device")
    parser.add_argument("--options", type=json.loads, default={}, help="as JSON")
    arguments = parser.parse_args()
    device = database.start(arguments.device)
    print(f"{'':14}{'best peer':>10}{'pg_gbm':>10}{'ratio':>7}{'trees':>7}{'seconds':>9}{'CatBoost':>9}")
    ratios = {}
    for reference in references(arguments.sets):
        load(reference.name)
        summary = database.train(*training_arguments(reference, arguments.options | {"device": device}))
        ranks = reference.task == "ranking"
        scores = [reference.xgboost_default, reference.lightgbm_default, reference.catboost_default]
        best = min(1 / score if ranks else score for score in scores if not math.isnan(score))
        loss = test_loss(reference.name, reference.metric)
        ratios[reference.name] = loss / best
        shown = [1 / value if ranks else value for value in (best, loss)]
        line = f"{reference.name:14}{shown[0]:10.5g}{shown[1]:10.5g}{loss / best:7.3f}"
        line += f"{summary['trees']:7}{summary['seconds']:9.2f}"
        if arguments.catboost:
            line += f"{catboost_seconds(reference, device):9.2f}"
        print(line, flush=True)
    for what, left_out in ("all", ""), ("all but penguins, which has 69 test rows", "penguins"):
        kept = [ratio for name, ratio in ratios.items() if name != left_out]
        print(f"geometric mean of {what}: {math.prod(kept) ** (1 / max(len(kept), 1)):.4f}")


if __name__ == "__main__":
    main()
