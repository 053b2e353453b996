"""Trains models in XGBoost, LightGBM and CatBoost and imports them; exports pg_gbm's and loads them there."""

import json
import subprocess
import sys
import warnings
from pathlib import Path

import catboost
import lightgbm
import numpy as np
import onnx
import onnxruntime
import pandas as pd
import xgboost

FOLDER = Path(sys.argv[1])
ROWS = 1500
RNG = np.random.default_rng(1)
warnings.simplefilter("ignore")


def psql(script):
    command = ["psql", "-XqAt", "-v", "ON_ERROR_STOP=1", "-v", "VERBOSITY=verbose"]
    done = subprocess.run(command, input=script, capture_output=True, text=True)
    return done.stdout.strip() if done.returncode == 0 else done.stderr.strip()


def literal(value):
    if isinstance(value, bytes):
        return f"'\\x{value.hex()}'::bytea"
    return "'" + (value if isinstance(value, str) else json.dumps(value)).replace("'", "''") + "'"


def check(what, holds, otherwise):
    print(f"{what}: {'fine' if holds else ' '.join(str(otherwise).split())[:400]}", flush=True)


def check_close(what, ours, theirs, tolerance):
    if isinstance(ours, str):
        return check(what, False, ours)
    theirs = np.reshape(theirs, ours.shape)
    worst = np.max(np.abs(ours - theirs) / np.maximum(np.abs(theirs), 1))
    return check(what, worst <= tolerance, f"off by {worst}")


def matrix(script):
    text = psql(script)
    return text if "ERROR" in text else np.array([line.strip("{}").split(",") for line in text.splitlines()], float)


def load(frame):
    kinds = {"f": "float8", "b": "boolean", "i": "int"}
    types = {
        name: kinds.get(getattr(dtype, "categories", dtype).dtype.kind if dtype == "category" else dtype.kind, "text")
        for name, dtype in frame.dtypes.items()
    }
    columns = ", ".join(f'"{name}" {kind}' for name, kind in types.items())
    rows = frame.astype(object).to_csv(header=False)
    failure = psql(
        f"DROP TABLE IF EXISTS probes; CREATE TABLE probes (id int, {columns}); COPY probes FROM STDIN CSV;\n{rows}"
    )
    assert not failure, failure


def make_frame():
    frame = pd.DataFrame(
        {"a": RNG.normal(size=ROWS), "b": RNG.integers(-3, 4, ROWS) / 10, "flag": RNG.random(ROWS) < 0.5}
    )
    frame["city"] = pd.Categorical(RNG.choice(["Oslo", "Lima", "it's", "Bonn", "Pisa", "a,b"], ROWS))
    frame["shop"] = pd.Categorical(RNG.choice([5, 70, 9, 1000], ROWS))
    signal = (
        np.sin(3 * frame.a) + frame.b * frame.flag * 5 + frame.city.cat.codes % 3 + (frame.shop == 70) + (frame.b == 0)
    )
    frame.loc[::7, "a"] = np.nan
    frame.loc[::11, "city"] = None
    return frame, np.array(signal + RNG.normal(size=ROWS) / 3)


FRAME, Y = make_frame()
NUMBERS = FRAME[["a", "b", "flag"]]
CLASSES = np.digitize(Y, [0.5, 2])
CODES = FRAME.assign(city=FRAME.city.cat.codes.replace(-1, np.nan) * 2.0, shop=FRAME.shop.astype(float)).astype(float)


def probe(frame, thresholds):
    """Ordinary rows; rows on, just below and just above each threshold; and missing, zero and unseen values."""
    rows = frame.iloc[:300].copy()
    for column, values in thresholds.items():
        values = np.array(values[:60], float)
        near = [np.nextafter(values.astype(kind), kind(end)) for kind in (np.float32, np.float64) for end in (-9, 9)]
        values = np.concatenate([values, *near, [np.nan, 0, 1e-36, -1e-36, 1e-34]])
        rows = pd.concat([rows, frame.sample(len(values), replace=True, random_state=1).assign(**{column: values})])
    if "city" in frame and frame.city.dtype.kind == "f":
        rows = pd.concat([rows, frame.iloc[:20].assign(city=3.0), frame.iloc[:20].assign(shop=77777.0)])
    return rows.reset_index(drop=True)


def check_import(what, content, rows, predictions, contributions, options=None):
    """Contributions go by row, output and feature, with the base last."""
    load(rows)
    saved = psql(f"SELECT version FROM gbm_save('m', gbm_import({literal(content)}, {literal(options or {})}))")
    ours = saved if "ERROR" in saved else matrix("SELECT gbm_outputs('m', t) FROM probes t ORDER BY id")
    check_close(f"{what} predicts alike", ours, predictions, 1e-6)
    if contributions is not None:
        explained = "SELECT contributions || base FROM gbm_explain_batch('m', 'probes', 'id') ORDER BY key, output"
        check_close(f"{what} explains alike", matrix(explained), contributions, 1e-5)


def xgboost_case(what, frame, y, settings, explains=True, **labels):
    types = ["c" if name in ("city", "shop") else "q" for name in frame]

    def data(rows, **more):
        return xgboost.DMatrix(rows, enable_categorical=True, feature_types=types, **more)

    booster = xgboost.train({"max_depth": 4} | settings, data(frame, label=y, **labels), 6)
    document = json.loads(booster.save_raw("json"))["learner"]["gradient_booster"]
    trees = document.get("gbtree", document)["model"]["trees"]
    splits = [
        split
        for tree in trees
        for split in zip(tree["split_indices"], tree["split_conditions"], tree["left_children"], strict=True)
    ]
    rows = probe(
        frame,
        {name: [cut for f, cut, left in splits if f == frame.columns.get_loc(name) and left > 0] for name in "ab"},
    )
    contributions = booster.predict(data(rows), pred_contribs=True) if explains else None
    for encoding in "json", "ubj":
        content = bytes(booster.save_raw(encoding))
        check_import(f"XGBoost {encoding}, {what},", content, rows, booster.predict(data(rows)), contributions)
    return booster


def lightgbm_case(what, frame, y, settings, scale=1):
    settings = {"verbose": -1, "num_leaves": 12, "min_data_per_group": 5} | settings
    booster = lightgbm.train(
        settings, lightgbm.Dataset(frame, y, categorical_feature=["city", "shop"], params={"verbose": -1}), 6
    )
    splits = booster.trees_to_dataframe()
    rows = probe(frame, {name: list(splits.threshold[splits.split_feature == name].clip(-9, 9)) for name in "ab"})
    if frame.city.dtype == "category":
        rows["city"] = rows.city.cat.add_categories("unseen")
        rows.loc[:9, "city"] = "unseen"
    contributions = booster.predict(rows, pred_contrib=True) * scale
    check_import(f"LightGBM, {what},", booster.model_to_string(), rows, booster.predict(rows), contributions)
    return booster


def catboost_file(model, pool):
    model.save_model(FOLDER / "model.json", format="json", pool=pool)
    return (FOLDER / "model.json").read_bytes()


def catboost_fit(frame, y, **settings):
    pool = catboost.Pool(frame, y, cat_features=[name for name in ("city", "shop") if name in frame])
    fixed = {"iterations": 8, "depth": 4, "one_hot_max_size": 10, "verbose": 0, "allow_writing_files": False}
    return catboost.CatBoost(fixed | settings).fit(pool), pool


PLAIN = FRAME.assign(city=FRAME.city.astype(object).fillna("none"), shop=FRAME.shop.astype(int))


def catboost_case(what, frame, y, prediction_type="RawFormulaVal", **settings):
    model, pool = catboost_fit(frame, y, **settings)
    rows = probe(frame, {name: model.get_borders()[frame.columns.get_loc(name)] for name in "ab"})
    if "city" in frame:
        rows.loc[:9, "city"], rows.loc[5:14, "shop"] = "unseen", 4
    probes = catboost.Pool(rows, cat_features=pool.get_cat_feature_indices())
    predictions = model.predict(probes, prediction_type=prediction_type)
    predictions = predictions[:, 1] if settings["loss_function"] == "Logloss" else predictions
    contributions = model.get_feature_importance(probes, type="ShapValues")
    check_import(f"CatBoost, {what},", catboost_file(model, pool), rows, predictions, contributions)


def check_imports():
    xgboost_case("regression on categories", FRAME, Y, {})
    xgboost_case("two classes on codes", CODES, Y > 1, {"objective": "binary:logistic", "max_cat_to_onehot": 5})
    xgboost_case(
        "three classes in a forest",
        FRAME,
        CLASSES,
        {"objective": "multi:softprob", "num_class": 3, "num_parallel_tree": 2, "subsample": 0.7},
    )
    xgboost_case("DART", NUMBERS, Y, {"booster": "dart", "rate_drop": 0.5})
    xgboost_case("pruned", NUMBERS, Y, {"tree_method": "exact", "gamma": 5})
    xgboost_case("two targets", NUMBERS, np.c_[Y, -Y], {})
    xgboost_case("vector leaves", NUMBERS, np.c_[Y, Y * Y], {"multi_strategy": "multi_output_tree"}, explains=False)
    xgboost_case("quantiles", NUMBERS, Y, {"objective": "reg:quantileerror", "quantile_alpha": [0.45, 0.5, 0.55]})
    xgboost_case("ranking", NUMBERS, CLASSES, {"objective": "rank:ndcg"}, qid=np.arange(ROWS) // 10)
    for objective in "count:poisson", "reg:tweedie", "survival:cox":
        xgboost_case(objective, NUMBERS, np.abs(Y) + 0.1, {"objective": objective})
    xgboost_case("raw logits", NUMBERS, Y > 1, {"objective": "binary:logitraw"})

    lightgbm_case("regression on pandas categories", FRAME, Y, {})
    lightgbm_case("two classes on codes", CODES, Y > 1, {"objective": "binary", "sigmoid": 0.7}, scale=0.7)
    lightgbm_case("three classes", FRAME, CLASSES, {"objective": "multiclass", "num_class": 3})
    lightgbm_case("one against all", FRAME, CLASSES, {"objective": "multiclassova", "num_class": 3})
    lightgbm_case("zero as missing", CODES, Y, {"zero_as_missing": True})
    lightgbm_case("nothing missing", CODES, np.abs(Y), {"use_missing": False, "objective": "tweedie"})
    lightgbm_case(
        "a random forest", FRAME, Y, {"boosting": "rf", "bagging_freq": 1, "bagging_fraction": 0.6}, scale=1 / 6
    )

    catboost_case("regression", PLAIN, Y, loss_function="RMSE", nan_mode="Max")
    catboost_case("two classes", PLAIN, (Y > 1) * 1, "Probability", loss_function="Logloss")
    catboost_case("three classes", PLAIN, np.array(["p", "q", "r"])[CLASSES], "Probability", loss_function="MultiClass")
    check("its classes keep their names", psql("SELECT gbm_info('m') -> 'classes'") == '["p", "q", "r"]', "they do not")
    catboost_case("counts in deep trees", NUMBERS, np.abs(Y), "Exponent", loss_function="Poisson", depth=9)
    catboost_case("trees that are not symmetric", PLAIN, Y, loss_function="RMSE", grow_policy="Lossguide")
    catboost_case(
        "three classes in those", PLAIN, CLASSES, "Probability", loss_function="MultiClass", grow_policy="Depthwise"
    )


def check_options():
    numbers, held = CODES.fillna(-999).to_numpy(), xgboost.DMatrix(CODES.to_numpy()[:200], RNG.random(200) < 0.5)
    data = xgboost.DMatrix(numbers, Y > 1, missing=-999, feature_types=list("qqqcq"), enable_categorical=True)
    booster = xgboost.train(
        {"objective": "binary:logistic"}, data, 30, evals=[(held, "held")], early_stopping_rounds=5, verbose_eval=False
    )
    towns = [f"town {code}" for code in range(11)]
    rows = CODES.fillna(-999).assign(city=[None if np.isnan(code) else towns[int(code)] for code in CODES.city])
    options = {
        "features": list(CODES),
        "missing": -999,
        "categories": {"city": towns},
        "classes": [False, True],
        "target": "high",
    }
    content = bytes(booster.save_raw("ubj"))
    for what, more, rounds in ("the best iteration", {}, booster.best_iteration + 1), ("rounds", {"rounds": 4}, 4):
        predictions = booster.predict(data, iteration_range=(0, rounds))
        check_import(f"with names, a missing number and {what}, it", content, rows, predictions, None, options | more)
    accuracy = psql(
        "SELECT value FROM gbm_evaluate('m', 'SELECT *, id % 2 = 0 AS high FROM probes') WHERE metric = 'accuracy'"
    )
    check_close(
        "and can be evaluated",
        np.array(float(accuracy)),
        np.mean((predictions > 0.5) == (np.arange(ROWS) % 2 == 0)),
        1e-6,
    )
    for bad in (
        {"features": ["a"]},
        {"features": list("aabcd")},
        {"categories": {"f0": []}},
        {"categories": {"f3": ["x"]}},
        {"rounds": 99},
        {"round": 1},
    ):
        refuse(
            f"the options {json.dumps(bad).replace(': ', ' ')}",
            f"gbm_import({literal(content)}, {literal(bad)})",
            "22023",
        )


def refuse(what, call, wanted):
    answer = psql(f"SELECT length({call})")
    check(f"{what} refused", "ERROR" in answer and wanted in answer, answer)


def check_files():
    booster = xgboost.train({"max_depth": 2}, xgboost.DMatrix(FRAME, Y, enable_categorical=True), 2)
    small = lightgbm.train({"verbose": -1, "num_leaves": 5}, lightgbm.Dataset(FRAME, Y), 2).model_to_string().encode()
    files = {"JSON": bytes(booster.save_raw("json")), "UBJSON": bytes(booster.save_raw("ubj")), "LightGBM": small}
    files["CatBoost"] = catboost_file(*catboost_fit(PLAIN, Y, iterations=2, depth=2))
    for name, content in files.items():
        if name != "UBJSON":
            pretty = content if name == "LightGBM" else json.dumps(json.loads(content), indent=2).encode()
            spellings = [
                content.decode(),
                b"\xef\xbb\xbf" + pretty,
                pretty.replace(b"\n", b" \r\n") + b"\r\n",
                pretty.replace(b"\n", b"\r"),
            ]
            same = " AND ".join(f"gbm_import({literal(each)}) = gbm_import({literal(content)})" for each in spellings)
            check(
                f"{name} reads alike as text, with a BOM, CRLF and other spacing",
                psql(f"SELECT {same}") == "t",
                "it does not",
            )
        refuse(f"half a {name} file", f"gbm_import({literal(content[: len(content) // 2])})", "22P03")
        answers = psql(f"""
            CREATE FUNCTION pg_temp.survives(file bytea) RETURNS text LANGUAGE plpgsql AS $$ BEGIN
                PERFORM gbm_export(gbm_import(file), 'onnx'); RETURN 'read';
            EXCEPTION WHEN data_exception OR feature_not_supported OR program_limit_exceeded THEN
                RETURN 'refused';
            END $$;
            SELECT DISTINCT pg_temp.survives(set_byte(file, floor(noise(i, 1) * length(file))::int,
                                                      get_byte('019-e [{{,"L#', i % 12)))
            FROM (SELECT {literal(content)} AS file) f, generate_series(1, 3000) i ORDER BY 1""")
        check(f"no changed byte of {name} does worse than an error", answers == "read\nrefused", answers)

    cyclic = json.loads(files["JSON"])
    cyclic["learner"]["gradient_booster"]["model"]["trees"][0]["left_children"][1] = 0
    refuse("a cycle", f"gbm_import({literal(cyclic)})", "cycle")
    refuse("deep JSON", "gbm_import('{\"a\":' || repeat('[', 1000000))", "nested")
    refuse("deep UBJSON", "gbm_import(('{i' || chr(1) || 'a' || repeat('[', 1000000))::bytea)", "nested")
    for items in b"$T#l\x01\0\0\0", b"$F#l\x01\0\0\0", b"$Z":
        endless = b"{i\x01a[" + items + b"}"
        refuse(f"a UBJSON list of {items[:2].decode()}", f"gbm_import({literal(endless)})", "take no bytes")
    refuse("an oversized file", "gbm_import(repeat(repeat('x', 1000000), 540))", "54000")
    refuse("UTF-16", f"gbm_import({literal(files['JSON'].decode().encode('utf-16'))})", "UTF-16")
    refuse("a path", "gbm_import('/tmp/model.json')", "not the path")
    linear = xgboost.train({"booster": "gblinear"}, xgboost.DMatrix(NUMBERS, Y), 1)
    refuse("a linear booster", f"gbm_import({literal(bytes(linear.save_raw('json')))})", "linear booster")
    linear = lightgbm.train({"verbose": -1, "linear_tree": True}, lightgbm.Dataset(FRAME, Y), 2)
    refuse("linear trees", f"gbm_import({literal(linear.model_to_string())})", "linear trees")
    refuse(
        "target statistics",
        f"gbm_import({literal(catboost_file(*catboost_fit(PLAIN, Y, one_hot_max_size=2)))})",
        "statistics",
    )
    refuse("hashes alone", f"gbm_import({literal(catboost_file(catboost_fit(PLAIN, Y)[0], None))})", "pool=")


def check_stops_at_limit(what, argument, call):
    """The call finds its argument in `x`. Afterwards a small import still works."""
    peak = r"SELECT substring(pg_read_file('/proc/self/status') FROM 'VmHWM:\s*(\d+)')::int / 1024"
    small = lightgbm.train({"verbose": -1}, lightgbm.Dataset(FRAME, Y), 1).model_to_string()
    answer = psql(rf"""
        CREATE TEMP TABLE given AS SELECT {argument} AS x;
        SET gbm.memory_limit = '32MB';
        {peak} AS before \gset
        \set ON_ERROR_STOP 0
        SELECT length({call}) FROM given;
        SELECT :'LAST_ERROR_SQLSTATE', ({peak}) - :before < 48, count(*) > 0
        FROM gbm_trees(gbm_import({literal(small)}))""")
    check(f"{what} stops at gbm.memory_limit", answer == "53200|t|t", answer)


def check_memory():
    """Each input has a few MB, and would take hundreds in memory."""
    many = [0] * 1_000_000
    trees = lightgbm.train({"verbose": -1}, lightgbm.Dataset(FRAME, Y), 1).model_to_string()
    names = json.loads(xgboost.train({}, xgboost.DMatrix(FRAME, Y, enable_categorical=True), 1).save_raw("json"))
    names["learner"]["gradient_booster"]["model"]["cats"]["enc"][3]["offsets"] = many * 2
    files = {
        "empty UBJSON lists": b"{i\x01a[" + b"[]" * 2_000_000 + b"]}",
        "LightGBM's categories": f"{trees.partition('pandas_categorical:')[0]}pandas_categorical:{[many, many]}",
        "XGBoost's categories": names,
    }
    for name, content in files.items():
        check_stops_at_limit(f"importing {name}", literal(content), "gbm_import(x)")
    psql("""CREATE TABLE shops AS SELECT (i % 20000)::text AS shop, noise(i % 20000, 1) AS y
            FROM generate_series(1, 200000) i;
            SELECT gbm_train('sets', 'shops', 'y', '{"n_estimators": 100, "max_depth": 2, "learning_rate": 0.01,
                                                     "max_bin": 65536, "max_cat_threshold": 20000}')""")
    check_stops_at_limit("exporting large sets", "gbm_model('sets')", "gbm_export(x, 'onnx')")


def predict_with(library, content, inputs):
    if library == "xgboost":
        booster = xgboost.Booster(model_file=bytearray(content))
        return booster.predict(
            xgboost.DMatrix(
                inputs,
                feature_names=booster.feature_names,
                feature_types=booster.feature_types,
                enable_categorical=True,
            )
        )
    if library == "lightgbm":
        return lightgbm.Booster(model_str=content.decode()).predict(inputs)
    onnx.checker.check_model(content, full_check=True)
    return onnxruntime.InferenceSession(content).run(None, {"inputs": inputs})[0]


def check_export(what, table, libraries=("xgboost", "lightgbm", "onnx")):
    inputs, ours = (
        matrix(f"SELECT {function}('m', t) FROM {table} t ORDER BY id") for function in ("gbm_inputs", "gbm_outputs")
    )
    for library in libraries:
        content = psql(f"SELECT encode(gbm_export('m', '{library}'), 'hex')")
        theirs = None if "ERROR" in content else predict_with(library, bytes.fromhex(content), inputs)
        # XGBoost adds its leaves in float32, so its error goes with the size of the largest outputs.
        tolerance = 1e-6 * (max(np.abs(ours).max(), 1) if library == "xgboost" else 1)
        check_close(f"{what} predicts alike in {library}", content if theirs is None else ours, theirs, tolerance)


def check_exports():
    load(FRAME.assign(y=Y))
    psql("""CREATE TABLE facts AS SELECT id, a::real AS "a [x], <y>", b::real, flag, city, shop, y,
                   'k' || id % 60 AS key,
                   ARRAY[b, id % 5]::real[] AS pair, CASE WHEN id % 3 = 0 THEN ARRAY['é' || id % 2] END AS tags,
                   date '2020-01-01' + id AS day FROM probes""")
    cases = {
        "regression": ("y", {}),
        "a tuned model with derived features": (
            "y + extract(isodow FROM day) + noise(id % 60, 1) * 3",
            {"n_estimators": None, "learning_rate": 0.4},
        ),
        "two classes under DART": ("y > 1", {"booster": "dart", "rate_drop": 0.5}),
        "three classes": ("floor(y / 2)::text", {}),
        "counts": ("abs(y)", {"objective": "poisson"}),
        "two targets": ("ARRAY[y, -y]", {}),
        "two labels": ("ARRAY[y > 1, y > 2]", {}),
        "one against all": ("floor(y / 2)::text", {"objective": "multi:ova"}),
    }
    for what, (target, options) in cases.items():
        source = literal(f"SELECT *, {target} AS target FROM facts WHERE id < 1000 AND city IS DISTINCT FROM 'Oslo'")
        options = {"n_estimators": 8, "exclude": ["id", "y"], "categorical": ["shop"]} | options
        psql(f"SELECT gbm_train('m', {source}, 'target', {literal(options)})")
        check_export(what, "facts", *[["onnx"]] * (what == "one against all"))
        if "derived" in what:
            described = json.loads(psql("SELECT convert_from(gbm_export('m', 'inputs'), 'UTF8')"))
            check("the inputs are described", any(each.get("derived") == "weekday" for each in described), described)
    refuse("one against all to XGBoost", "gbm_export('m', 'xgboost')", "0A000")

    psql("SELECT gbm_train('m', 'SELECT a, city, y FROM probes', 'y', '{\"n_estimators\": 5}')")
    exported = lightgbm.Booster(model_str=psql("SELECT convert_from(gbm_export('m', 'lightgbm'), 'UTF8')"))
    ours = matrix("SELECT gbm_outputs('m', t) FROM probes t ORDER BY id")
    check_close("LightGBM takes a data frame's categories by name", ours, exported.predict(FRAME[["a", "city"]]), 1e-6)
    psql("""CREATE TABLE fine AS SELECT id, 16777216 + id % 4 AS x,
                   timestamp '2024-01-01' + id % 3 * interval '1 us' AS at, id % 12 AS y FROM probes""")
    psql("SELECT gbm_train('m', 'fine', 'y', '{\"n_estimators\": 3, \"exclude\": [\"id\"]}')")
    check_export("a model of close values", "fine", ["lightgbm", "onnx"])
    refuse("that model to XGBoost", "gbm_export('m', 'xgboost')", "more finely than float32")
    refuse(
        "an offset", "gbm_export(gbm_fit('fine', 'y', '{\"offset\": \"id\", \"n_estimators\": 1}'), 'onnx')", "offset"
    )

    xgboost_case("codes again", CODES, Y, {}, explains=False)
    psql("DELETE FROM probes WHERE least(abs(a), abs(nullif(b, 0))) < 1e-35")  # LightGBM takes those for zero
    check_export("an imported model", "probes")


check_imports()
check_options()
check_files()
check_memory()
check_exports()
