SET client_min_messages = warning; -- a slow run reports its progress
CREATE TABLE lattice AS
SELECT i % 40 AS x, i % 7 AS z, sin(i % 40 / 3.0) * (i % 40) + noise(i, 1) AS y FROM generate_series(1, 2000) i;
CREATE FUNCTION leaves(options jsonb, source text DEFAULT 'lattice') RETURNS TABLE (score float8, rows bigint) LANGUAGE sql
AS $$SELECT prediction, count(*) FROM gbm_predict_batch(gbm_fit(source, 'y', exact(options)), source, 'x') GROUP BY 1$$;

-- Leaf-wise growth gives the tree that splitting the best leaf, again and again, gives.
CREATE FUNCTION best_first_cuts(count int) RETURNS int[] LANGUAGE plpgsql AS $$
DECLARE
    cuts int[] := '{}';
BEGIN
    FOR i IN 2..count LOOP
        cuts := cuts || (
            SELECT x + 1 FROM (
                SELECT x, sum(sum(y)) OVER up_to AS sl, sum(count(*)) OVER up_to AS nl, sum(sum(y)) OVER leaf AS s, sum(count(*)) OVER leaf AS n
                FROM lattice GROUP BY x
                WINDOW leaf AS (PARTITION BY (SELECT count(*) FROM unnest(cuts) c WHERE c <= x)), up_to AS (leaf ORDER BY x)) sums
            WHERE nl < n ORDER BY sl ^ 2 / nl + (s - sl) ^ 2 / (n - nl) - s ^ 2 / n DESC LIMIT 1);
    END LOOP;
    RETURN ARRAY(SELECT unnest(cuts) ORDER BY 1);
END
$$;
SELECT count, best_first_cuts(count) = ARRAY(
           SELECT x FROM generate_series(1, 39) x WHERE gbm_predict(m, ARRAY[x]) <> gbm_predict(m, ARRAY[x - 1]) ORDER BY 1) AS same
FROM unnest('{2, 5, 11, 23}'::int[]) count, gbm_fit('SELECT x, y FROM lattice', 'y', exact(jsonb_build_object('num_leaves', count))) m;

-- By depth, a limit fills whole levels first.
SELECT ARRAY(SELECT rows FROM leaves('{"max_leaves": 4}') ORDER BY score) = ARRAY(SELECT rows FROM leaves('{"max_depth": 2}') ORDER BY score) AS same,
       (SELECT count(*) FROM leaves('{"max_leaves": 7}')) AS seven;

-- A symmetric tree of depth 3 has at most three cuts in all, where another has seven.
SELECT policy, (SELECT count(*) FROM leaves(jsonb_build_object('grow_policy', policy, 'max_depth', 3), 'SELECT x, y FROM lattice'))
FROM unnest('{depthwise, symmetric}'::text[]) policy;
SELECT fit_error($$SELECT i % 2 AS a, 'k' || i % 5 AS c, nullif(i % 3, 0) AS b, i % 2 * 8 + (i % 5 IN (1, 4))::int * (2 + i % 2) + (i % 3 = 0)::int AS y
                   FROM generate_series(1, 300) i$$, '{"grow_policy": "symmetric", "max_depth": 3}') AS symmetric_fit;

-- Rows are counted, not estimated from their weights.
SELECT policy, fewest, (SELECT min(rows) >= greatest(fewest, 20)
                       FROM leaves(jsonb_build_object('min_child_samples', fewest, 'weight', 'w', 'grow_policy', policy, 'max_depth', 10),
                                   'SELECT *, 10 ^ (z - 3) AS w FROM lattice')) AS has_20_and_enough
FROM unnest('{depthwise, symmetric}'::text[]) policy, unnest('{1, 20, 120}'::int[]) fewest;

-- Monotone constraints hold under every objective and way of growing, against a signal that goes both ways.
CREATE VIEW wavy AS SELECT x, z, y + 45 AS y FROM lattice;
SELECT options, bool_and(step >= 0) AS rises, bool_or(step > 0) AS learns
FROM unnest(ARRAY['{}', '{"num_leaves": 20}', '{"grow_policy": "symmetric"}', '{"objective": "mae"}', '{"objective": "mape", "num_leaves": 9}',
                  '{"quantile_alpha": [0.2, 0.8]}', '{"objective": "huber"}', '{"objective": "gamma"}', '{"objective": "poisson", "reg_alpha": 1}',
                  '{"booster": "dart", "rate_drop": 0.3, "subsample": 0.5}', '{"group": "q"}', '{"event": "seen"}',
                  '{"event": "seen", "objective": "aft"}']::jsonb[]) options,
     gbm_fit('SELECT *, z AS q, x % 3 > 0 AS seen FROM wavy', 'y', options || '{"n_estimators": 12, "features": ["x", "z"], "monotone_constraints": [1, 0]}') m,
     LATERAL (SELECT (gbm_outputs(m, ARRAY[x, z]))[1] - (gbm_outputs(m, ARRAY[x - 1, z]))[1] AS step FROM generate_series(1, 39) x, generate_series(0, 6) z) s
GROUP BY options ORDER BY options::text;

-- Features that may not interact give a sum of one function of each.
SELECT lists, near(gbm_predict(m, '[30, 6]') - gbm_predict(m, '[30, 1]'), gbm_predict(m, '[3, 6]') - gbm_predict(m, '[3, 1]'), 1e-9) AS additive
FROM unnest(ARRAY['[["x"], ["z"]]', '[["x"]]', '[["x", "z"]]']::jsonb[]) lists,
     gbm_fit('SELECT x, z, x * z AS y FROM lattice', 'y', jsonb_build_object('n_estimators', 20, 'interaction_constraints', lists)) m;

-- Each tree sees its share of the features, and over the seeds every feature gets its turn.
SELECT option, min(used), max(used), count(DISTINCT which) AS choices
FROM unnest('{colsample_bytree, colsample_bylevel, colsample_bynode}'::text[]) option, generate_series(1, 60) seed,
     gbm_fit('SELECT i % 2 AS a, i / 2 % 2 AS b, i / 4 % 2 AS c, i / 8 % 2 AS d, i AS y FROM generate_series(0, 15) i', 'y',
             exact(jsonb_build_object(option, 0.25, 'seed', seed, 'max_depth', CASE option WHEN 'colsample_bytree' THEN 4 ELSE 1 END))) m,
     LATERAL (SELECT count(*) AS used, min(f) AS which FROM generate_series(1, 4) f
              WHERE gbm_predict(m, ARRAY[f = 1, f = 2, f = 3, f = 4]) <> gbm_predict(m, '[0, 0, 0, 0]')) s
GROUP BY option ORDER BY option;

-- With lambda equal to a leaf's rows, its value shows how many were sampled: n / (n + lambda). Equal rows count singly.
SELECT method, round((p / (1 - p))::numeric, 1) AS share_of_weight
FROM unnest('{uniform, gradient_based}'::text[]) method,
     gbm_fit('SELECT i % 2 AS x, i % 2 * 2 - 1 AS y FROM generate_series(1, 10000) i', 'y',
             exact(jsonb_build_object('subsample', 0.3, 'sampling_method', method, 'reg_lambda', 5000))) m, gbm_predict(m, '{"x": 1}') p;

-- A forest of equal trees is that tree. DART that drops the first round gives the two rounds 1/2 and 1/2.
SELECT near(gbm_predict(gbm_fit('lattice', 'y', exact('{"num_parallel_tree": 4, "max_depth": 2}')), '[5, 5]'),
            gbm_predict(gbm_fit('lattice', 'y', exact('{"max_depth": 2}')), '[5, 5]')) AS forest,
       worst_error(gbm_fit('SELECT z, z AS y FROM lattice', 'y', exact('{"n_estimators": 2, "booster": "dart", "rate_drop": 1}')),
                   'SELECT z, z AS y FROM lattice') AS dart;

-- A tree that samples few columns is the one that grows from just the columns it used. The gradients are whole numbers.
CREATE TABLE sampled AS
SELECT i, (SELECT array_agg((noise(i, f) * 9)::int ORDER BY f) FROM generate_series(1, 200) f) AS x, (i % 2 * 2 - 1) * (1 + (i - 1) / 2 % 64) AS y
FROM generate_series(1, 4096) i;
SELECT gbm_fit('SELECT x, y FROM sampled', 'y', exact('{"colsample_bytree": 0.2, "max_depth": 3}')) AS m \gset
SELECT 'SELECT i, y, ' || string_agg(format('%s AS %I', feature, feature), ', ') || ' FROM sampled' AS used
FROM gbm_importance(:'m'::bytea) WHERE splits > 0 \gset
SELECT count(*), count(DISTINCT few.prediction) AS leaves, bool_and(near(few.prediction, gbm_predict(:'m'::bytea, b.*))) AS same
FROM sampled b JOIN gbm_predict_batch(gbm_fit(:'used', 'y', exact('{"exclude": "i", "max_depth": 3}')), :'used', 'i') few ON few.key = b.i;
DROP TABLE sampled;
