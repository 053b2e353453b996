-- Every value here follows from the formulas, worked out in the query beside it.
CREATE TABLE steps (x int, y float8, w float8);
INSERT INTO steps VALUES (1, 1, 1), (2, 3, 3), (3, 10, 2), (4, 14, 2);
\set stump '{"n_estimators": 1, "max_depth": 1, "learning_rate": 0.5, "exclude": ["w"]}'

-- Squared error: the base is the mean, 7, and a leaf is rate * sum of residuals / (rows + lambda).
SELECT x, near(gbm_predict(gbm_fit('steps', 'y', :'stump'), s), 7 + 0.5 * sign(x - 2.5) * 10 / 3) FROM steps s;

-- L1 shrinks the sum, max_delta_step clips the step, and gamma above the gain of 200 / 3 stops the split.
SELECT near(gbm_predict(gbm_fit('steps', 'y', :'stump'::jsonb || '{"reg_alpha": 4}'), '{"x": 4}'), 7 + 0.5 * 6 / 3) AS l1,
       near(gbm_predict(gbm_fit('steps', 'y', :'stump'::jsonb || '{"max_delta_step": 1}'), '{"x": 4}'), 7.5) AS clipped,
       gbm_predict(gbm_fit('steps', 'y', :'stump'::jsonb || '{"gamma": 66}'), '{"x": 4}') > 8 AS below_gain;
SELECT gbm_predict(gbm_fit('steps', 'y', :'stump'::jsonb || '{"gamma": 67}'), '{"x": 4}') AS above_gain;
SELECT gbm_predict(gbm_fit('steps', 'y', :'stump'::jsonb || '{"min_child_weight": 2.5}'), '{"x": 4}') AS too_light;

-- Weights: the weighted mean is 58 / 8, and the left leaf holds a weight of 4.
SELECT near(gbm_predict(gbm_fit('steps', 'y', :'stump'::jsonb || '{"weight": "w"}'), '{"x": 1}'),
            7.25 + 0.5 * (10 - 4 * 7.25) / 5) AS weighted;

-- Two rounds: the second fits what the first left.
SELECT near(gbm_predict(gbm_fit('steps', 'y', :'stump'::jsonb || '{"n_estimators": 2}'), '{"x": 4}'),
            7 + 10 / 6.0 + 0.5 * (10 - 2 * 10 / 6.0) / 3) AS second_round;

-- Logistic: the base is the log odds of 1 in 4; the right leaf has gradient -3/4 and hessian 3/16.
SELECT gbm_fit('SELECT x, x = 4 AS y FROM steps', 'y', exact('{"reg_lambda": 1}')) AS m \gset
SELECT near((gbm_outputs(:'m'::bytea, '{"x": 4}', raw => true))[1], ln(1 / 3.0) + 0.75 / (1 + 3 / 16.0)) AS margin,
       near(gbm_predict(:'m'::bytea, '{"x": 4}'), 1 / (1 + 3 * exp(-0.75 / (1 + 3 / 16.0))), 1e-7) AS probability;

-- Softmax: bases are the log shares. For class c, the leaf of x = 4 has gradient -3/4 and hessian 2 * 3/16.
SELECT gbm_fit($$SELECT x, (ARRAY['a', 'a', 'b', 'c'])[x] AS y FROM steps$$, 'y', exact('{"reg_lambda": 1}')) AS m \gset
SELECT near(margins[3], ln(0.25) + 0.75 / 1.375) AS margin,
       near(p[3], exp(margins[3]) / (exp(margins[1]) + exp(margins[2]) + exp(margins[3])), 1e-14) AS probability
FROM gbm_outputs(:'m'::bytea, '{"x": 4}', true) margins, gbm_outputs(:'m'::bytea, '{"x": 4}') p;

-- The split is the best of all, by an exhaustive search in SQL.
CREATE TABLE grid AS
SELECT (noise(i, 1) * 50)::int AS a, (noise(i, 2) * 50)::int AS b, noise(i, 3) AS y FROM generate_series(1, 2000) i;
WITH sums AS (
    SELECT f, v, sum(sum(y)) OVER w AS s, sum(count(*)) OVER w AS n
    FROM grid, LATERAL (VALUES ('a', a), ('b', b)) e (f, v) GROUP BY f, v WINDOW w AS (PARTITION BY f ORDER BY v)
), totals AS (SELECT sum(y) AS s, sum(y * y) AS squares, count(*) AS n FROM grid),
model AS MATERIALIZED (SELECT gbm_fit('grid', 'y', exact('{"max_depth": 1}')) AS m)
SELECT near((SELECT sum((gbm_predict(m, g) - y) ^ 2) FROM grid g, model),
            min(t.squares - l.s ^ 2 / l.n - (t.s - l.s) ^ 2 / (t.n - l.n)), 1e-9) AS is_best
FROM sums l, totals t WHERE l.n < t.n;

-- Deep trees separate every row.
SELECT fit_error('SELECT i % 60 AS a, i / 60 AS b, noise(i, 1) AS y FROM generate_series(0, 2999) i', '{"max_depth": 64}') <= 0.001
       AS memorized;
