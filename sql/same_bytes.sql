-- A model depends on its rows and options, and on nothing else. The reference is always one CPU thread.
CREATE FUNCTION differences(source text, target text, options jsonb) RETURNS text[] LANGUAGE plpgsql
SET client_min_messages = error AS $$
DECLARE
    reference bytea := gbm_fit(source, target, options || '{"device": "cpu", "n_jobs": 1}');
    found text[] := '{}';
BEGIN
    IF gbm_fit(source, target, options) <> reference THEN
        found := found || '{device and threads}';
    END IF;
    IF gbm_fit(format('SELECT * FROM (%s) s ORDER BY s::text DESC', source), target, options) <> reference THEN
        found := found || '{order}';
    END IF;
    SET LOCAL parallel_setup_cost = 0;
    SET LOCAL min_parallel_table_scan_size = 0;
    IF gbm_fit(source, target, options) <> reference THEN
        found := found || '{workers}';
    END IF;
    IF gbm_fit(source, target, options || '{"device": "cpu:0,0,0"}') <> reference THEN
        found := found || '{ranks}';
    END IF;
    SET LOCAL gbm.memory_limit = '32MB';
    SET LOCAL gbm.gpu_memory_limit = '8MB';
    IF gbm_fit(source, target, options) <> reference THEN
        found := found || '{memory}';
    END IF;
    RESET parallel_setup_cost;
    RESET min_parallel_table_scan_size;
    RESET gbm.memory_limit;
    RESET gbm.gpu_memory_limit;
    RETURN found;
END
$$;

-- Columns, targets and options drawn from a seed.
CREATE FUNCTION pick(seed int, stream int, choices anyarray) RETURNS anyelement LANGUAGE sql
AS 'SELECT choices[1 + floor(noise(seed, stream) * cardinality(choices))]';
CREATE VIEW trials AS
SELECT seed, format('SELECT %s, w, %s AS y FROM mixed WHERE id <= %s',
        (SELECT string_agg(value || ' AS x' || n, ', ') FROM unnest(ARRAY[
            'a', 'b', 'n', 'price', 'flag', 'c', '''k'' || n', 'CASE WHEN flag THEN ARRAY[a, b, n] END', 'ARRAY[c, ''t'' || n % 300]',
            'jsonb_build_object(''k'' || n % 90, price)', 'date ''2020-01-01'' + n']) WITH ORDINALITY f (value, n)
         WHERE n = 1 OR noise(seed, 100 + n::int) < 0.5),
        pick(seed, 1, ARRAY['y', 'y > 3', '(y / 2)::int::text', 'CASE WHEN id % 500 = 0 THEN 1e9 ELSE y END']),
        pick(seed, 2, ARRAY[40, 900, 6000])) AS source,
    jsonb_build_object('n_estimators', 3, 'random_state', seed, 'weight', pick(seed, 3, ARRAY['w', NULL]),
        'max_depth', pick(seed, 4, ARRAY[1, 4, 7, 12]), 'max_bin', pick(seed, 5, ARRAY[16, 256, 256, 1000]),
        'reg_alpha', pick(seed, 6, ARRAY[0, 0, 0.5]), 'max_delta_step', pick(seed, 7, ARRAY[0, 0, 0.3]),
        'min_child_weight', pick(seed, 8, ARRAY[0, 1, 20])) AS options
FROM generate_series(1, 24) seed;
-- The same for objectives, growth, sampling and stopping.
CREATE VIEW recipes AS
SELECT seed, format('SELECT a, b, c, flag, w, n, %s FROM mixed WHERE id <= %s', task ->> 0, pick(seed, 2, ARRAY[300, 2500])) AS source,
       jsonb_build_object('n_estimators', 4, 'random_state', seed, 'weight', pick(seed, 3, ARRAY['w', NULL])) || (task -> 1) ||
       pick(seed, 4, ARRAY['{}', '{"num_leaves": 9}', '{"max_leaves": 6}', '{"grow_policy": "symmetric", "max_depth": 4}']::jsonb[]) ||
       pick(seed, 5, ARRAY['{}', '{"min_child_samples": 15}', '{"monotone_constraints": {"a": 1, "n": -1}}',
                           '{"interaction_constraints": [["a", "b"], ["b", "n"]]}']::jsonb[]) ||
       pick(seed, 6, ARRAY['{}', '{"subsample": 0.6}', '{"colsample_bytree": 0.8, "colsample_bylevel": 0.8, "colsample_bynode": 0.7}',
                           CASE WHEN NOT task -> 1 ? 'group' THEN '{"subsample": 0.3, "sampling_method": "gradient_based"}' ELSE '{}' END]::jsonb[]) ||
       pick(seed, 7, ARRAY['{}', '{}', '{"booster": "dart", "rate_drop": 0.5}', '{"num_parallel_tree": 2}']::jsonb[]) ||
       pick(seed, 8, ARRAY['{}', '{"early_stopping_rounds": 1, "refit": true}', '{"validation_group": "c"}',
                           '{"validation_column": "flag"}']::jsonb[]) AS options
FROM generate_series(0, 59) seed, LATERAL (SELECT '[
    ["y", {"objective": "reg:squaredlogerror"}], ["y", {"objective": "mae"}], ["y", {"objective": "huber"}],
    ["y", {"objective": "reg:pseudohubererror"}], ["y", {"quantile_alpha": [0.1, 0.5, 0.9]}], ["y * 9 AS y", {"objective": "mape"}],
    ["abs(y)::int AS y, price + 1 AS e", {"exposure": "e"}], ["y + 2 AS y", {"objective": "gamma"}],
    ["greatest(y - 2, 0) AS y", {"objective": "tweedie"}], ["y > 3 AS y", {"eval_metric": ["aucpr", "auc"], "scale_pos_weight": 2}],
    ["1 / (1 + exp(3 - y)) AS y, price / 99 AS o", {"objective": "xentropy", "offset": "o"}],
    ["(y / 2)::int AS y", {"class_weight": "balanced"}], ["(y / 2)::int AS y", {"objective": "ova"}], ["ARRAY[y, a] AS y", {}],
    ["ARRAY[y > 3, a > 0.5] AS y", {}], ["abs(y)::int AS y, id % 40 AS q", {"group": "q"}],
    ["(y > 4)::int AS y, id % 7 AS q", {"group": "q", "objective": "rank:map"}], ["(y + 2)::int AS y, id % 3 > 0 AS seen", {"event": "seen"}],
    ["y + 2 AS y, CASE WHEN id % 3 > 0 THEN y + 1 + id % 3 END AS top", {"target_upper": "top"}]
]'::jsonb -> seed % 19 AS task) s;
SELECT count(*) AS recipes, array_agg((seed, found)) FILTER (WHERE found <> '{}') AS failures
FROM recipes, differences(source, 'y', options) found;

-- Equal rows are sampled and held out one by one, in any order.
SELECT differences('SELECT flag, n % 3 AS m, y::int AS y FROM mixed', 'y', '{"n_estimators": 3, "subsample": 0.5, "validation_fraction": 0.3}');

SELECT count(*) AS trials, array_agg((seed, found)) FILTER (WHERE found <> '{}') AS failures
FROM trials, differences(source, 'y', options) found;

-- More rows than the sample holds, with repeats, in many pages.
CREATE TABLE many AS
SELECT noise(i % 290000, 1)::real AS a, (noise(i % 290000, 2) * 50)::int::text AS c, noise(i % 290000, 1) + noise(i % 290000, 3) AS y
FROM generate_series(1, 330000) i;
SELECT differences('TABLE many', 'y', '{"n_estimators": 2, "max_depth": 3}');

-- The seed changes only the rounding.
SELECT one <> other AS differs, (SELECT max(abs(gbm_predict(one, t) - gbm_predict(other, t))) < 1e-6 FROM mixed t) AS slightly
FROM gbm_fit('SELECT flag, y FROM mixed', 'y', '{"n_estimators": 3}') one,
     gbm_fit('SELECT flag, y FROM mixed', 'y', '{"n_estimators": 3, "seed": 1}') other;
