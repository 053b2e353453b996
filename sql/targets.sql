-- A NULL target is skipped and counted, never learned as 0.
SELECT gbm_predict(gbm_fit('SELECT * FROM (VALUES (1, 10), (2, 10), (3, NULL)) v (x, y)', 'y', exact()), '{"x": 3}');

-- Classes come back as they were written, in their type's order.
CREATE TYPE size AS ENUM ('small', 'medium', 'large');
CREATE TABLE labelled AS
SELECT i % 3 AS x, 3 + i % 3 AS three, CASE WHEN i % 3 = 0 THEN -1 ELSE 1 END AS sign, (i % 3 = 0)::int AS zero_one,
       i % 3 = 0 AS bool, (ARRAY['no', 'Yes', 'no'])[1 + i % 3] AS word, (enum_range(NULL::size))[1 + i % 3] AS size,
       (ARRAY[9.5, 10.25, -1])[1 + i % 3]::numeric(4, 2) AS amount, date '2020-01-30' + i % 3 AS day
FROM generate_series(1, 60) i;
SET DateStyle = ISO;
SELECT target, info ->> 'objective' AS objective, info -> 'classes' AS classes, info -> 'outputs' AS outputs,
       (SELECT bool_and(gbm_classify(m, l) = to_jsonb(l) ->> target) FROM labelled l) AS round_trip,
       (SELECT near(sum(value::float8), 1, 1e-15) FROM jsonb_each_text(gbm_probabilities(m, '{"x": 1}'))) AS sums_to_one
FROM (VALUES ('three', 'multi:softmax'), ('sign', 'binary'), ('zero_one', NULL), ('bool', NULL), ('word', NULL),
             ('size', NULL), ('amount', 'multiclass'), ('day', 'multiclass'), ('bool', 'multi:softprob')) v (target, objective),
     gbm_fit('labelled', target, jsonb_build_object('features', '["x"]'::jsonb, 'objective', objective)) m, gbm_info(m) info;

-- The target's place among the columns does not matter.
SELECT gbm_fit('SELECT y, a, c FROM mixed', 'y', exact()) = gbm_fit('SELECT a, c, y FROM mixed', 'y', exact()) AS same;

-- A signal is learned at any offset and scale.
SELECT near(gbm_predict(m, '{"x": 1}') - gbm_predict(m, '{"x": 0}'), 1) AS beside_1e9
FROM gbm_fit('SELECT i % 2 AS x, 1e9 + i % 2 AS y FROM generate_series(1, 100) i', 'y', exact()) m;
SELECT scale, near(gbm_predict(gbm_fit(format('SELECT i %% 2 AS x, %s * (1 + i %% 2) AS y FROM generate_series(1, 100) i', scale),
                                       'y', exact()), '{"x": 1}') / scale, 2)
FROM unnest('{1e-12, 1e-100, 1e50}'::float8[]) scale;

-- A few huge targets, or weights, do not drown the other rows.
CREATE TABLE spiked AS
SELECT noise(i, 1) AS x, i <= 5 AS is_spike, CASE WHEN i <= 5 THEN 1e9 ELSE sin(6 * noise(i, 1)) END AS y
FROM generate_series(1, 5000) i;
SELECT sqrt(avg((gbm_predict(m, s) - y) ^ 2)) < 0.02 AS others_fitted
FROM spiked s, gbm_fit('spiked', 'y', exact('{"n_estimators": 20, "learning_rate": 0.9}')) m WHERE NOT is_spike;
SELECT fit_error('SELECT i % 8 AS x, i % 8 AS y, CASE WHEN i % 800 = 0 THEN 1e7 ELSE 1 END AS w FROM generate_series(1, 4000) i',
                 '{"weight": "w", "max_depth": 8}') AS heavy_rows;

-- Weight 0 is the same as absence, and weight 2 as a second copy.
SELECT gbm_fit('SELECT a, y, (id % 2)::real AS w FROM mixed', 'y', exact('{"weight": "w"}')) =
       gbm_fit('SELECT a, y, 1::real AS w FROM mixed WHERE id % 2 = 1', 'y', exact('{"weight": "w"}')) AS zero_is_absent;
SELECT bool_and(near(gbm_predict(weighted, t), gbm_predict(copied, t))) AS two_is_twice
FROM mixed t, gbm_fit('SELECT flag, y, 1 + id % 2 AS w FROM mixed', 'y', '{"weight": "w", "n_estimators": 5}') weighted,
     gbm_fit('SELECT flag, y FROM mixed, generate_series(0, id % 2)', 'y', '{"n_estimators": 5}') copied;

-- Separable classes with nothing to hold them back still give a finite model.
SELECT (gbm_outputs(gbm_fit('SELECT i AS x, i > 5 AS y FROM generate_series(1, 10) i', 'y', exact('{"n_estimators": 500}')),
                    '{"x": 9}', true))[1] BETWEEN 20 AND 100 AS finite;

-- One positive in a thousand is ranked nearly as well as by the true feature, whose AUC is 20 / 21.
CREATE TABLE scarce AS
SELECT noise(i, 1)::real AS x, noise(i, 2)::real AS other, noise(i, 3) < 0.02 * noise(i, 1) ^ 19 AS y, i % 2 = 0 AS is_test FROM generate_series(1, 200000) i;
SELECT score > 0.92 AS ranked
FROM gbm_train('scarce', 'scarce', 'y', '{"n_estimators": 30, "max_depth": 1, "validation_column": "is_test", "eval_metric": "auc"}');

-- Nothing to learn.
SELECT gbm_predict(gbm_fit('SELECT 1 AS x, i AS y FROM generate_series(1, 9) i', 'y', exact()), '{"x": 1}')::real AS constant_features;
SELECT gbm_predict(gbm_fit('SELECT i AS x, 0.1 AS y FROM generate_series(1, 9) i', 'y', exact()), '{"x": 1}') AS constant_target;
SET client_min_messages = error;
SELECT n, rows, score FROM unnest('{1, 2, 5}'::int[]) n,
       gbm_train('tiny', format('SELECT i AS x, i * 2 AS y FROM generate_series(1, %s) i', n), 'y');
RESET client_min_messages;

CALL refuse($$SELECT gbm_fit('SELECT a, y FROM mixed WHERE false', 'y')$$);
CALL refuse($$SELECT gbm_fit('SELECT a, NULL::int AS y FROM mixed', 'y')$$);
CALL refuse($$SELECT gbm_fit('SELECT a, true AS y FROM mixed', 'y')$$);
CALL refuse($$SELECT gbm_fit('SELECT a, c FROM mixed', 'c', '{"objective": "binary:logistic"}')$$);
CALL refuse($$SELECT gbm_fit('SELECT a, c FROM mixed', 'c', '{"objective": "reg:squarederror"}')$$);
CALL refuse($$SELECT gbm_fit('SELECT a, id::text AS y FROM mixed', 'y')$$);
CALL refuse($$SELECT gbm_fit('SELECT a, point(1, 2) AS y FROM mixed', 'y')$$);
CALL refuse($$SELECT gbm_fit('SELECT a, ''NaN''::real AS y FROM mixed', 'y')$$);
CALL refuse($$SELECT gbm_fit('SELECT a, ''-Infinity''::numeric AS y FROM mixed', 'y')$$);
CALL refuse($$SELECT gbm_fit('SELECT a, y, ''NaN''::real AS w FROM mixed', 'y', '{"weight": "w"}')$$);
CALL refuse($$SELECT gbm_fit('SELECT a, y, -1 AS w FROM mixed', 'y', '{"weight": "w"}')$$);
CALL refuse($$SELECT gbm_fit('SELECT a, y, NULL::int AS w FROM mixed', 'y', '{"weight": "w"}')$$);
CALL refuse($$SELECT gbm_fit('SELECT a, y, 0 AS w FROM mixed', 'y', '{"weight": "w"}')$$);
CALL refuse($$SELECT gbm_fit('SELECT a, y, c FROM mixed', 'y', '{"weight": "c"}')$$);
CALL refuse($$SELECT gbm_fit('SELECT a, 0 AS y FROM mixed', 'y', '{"objective": "gamma"}')$$);
CALL refuse($$SELECT gbm_fit('SELECT a, 1.5 AS y FROM mixed', 'y', '{"objective": "cross_entropy"}')$$);
CALL refuse($$SELECT gbm_fit('SELECT a, ARRAY[1, NULL] AS y FROM mixed', 'y')$$);
CALL refuse($$SELECT gbm_fit('SELECT a, n AS y, 0 AS e FROM mixed', 'y', '{"exposure": "e"}')$$);
CALL refuse($$SELECT gbm_fit('SELECT a, 1 AS y, NULL::int AS q FROM mixed', 'y', '{"group": "q"}')$$);
CALL refuse($$SELECT gbm_fit('SELECT a, 2 AS y, 1 AS top FROM mixed', 'y', '{"target_upper": "top"}')$$);
CALL refuse($$SELECT gbm_fit('SELECT a, 2 AS y, 2 AS seen FROM mixed', 'y', '{"event": "seen"}')$$);
