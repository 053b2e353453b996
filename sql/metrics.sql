-- Each metric against its definition in SQL.
CREATE FUNCTION metrics(model bytea, source text) RETURNS jsonb LANGUAGE sql
RETURN (SELECT jsonb_object_agg(metric, value) FROM gbm_evaluate(model, source));

SELECT gbm_fit('SELECT a, c, w, y FROM mixed', 'y', '{"n_estimators": 3, "weight": "w"}') AS m \gset
SELECT near((got ->> 'rmse')::float8, sqrt(sum(w * e * e) / sum(w))) AS rmse, near((got ->> 'mae')::float8, sum(w * abs(e)) / sum(w)) AS mae,
       near((got ->> 'r2')::float8, 1 - sum(w * e * e) / (sum(w * y * y) - sum(w * y) ^ 2 / sum(w))) AS r2,
       near((metrics(:'m', 'SELECT a, c, y FROM mixed') ->> 'rmse')::float8, sqrt(avg(e * e))) AS without_weights
FROM (SELECT w, y, gbm_predict(:'m'::bytea, t) - y AS e FROM mixed t) s, metrics(:'m', 'mixed') got GROUP BY got;

-- Few leaves, so most scores are tied.
CREATE VIEW yes_no AS SELECT id, a, b, y > 3 AS y FROM mixed WHERE id <= 1500;
SELECT gbm_fit('yes_no', 'y', '{"n_estimators": 2, "max_depth": 2, "verbosity": 0}') AS m \gset
CREATE TABLE scored AS SELECT y, gbm_predict(:'m'::bytea, t) AS p FROM yes_no t;
SELECT near((got ->> 'logloss')::float8, (SELECT avg(-ln(CASE WHEN y THEN p ELSE 1 - p END)) FROM scored)) AS logloss,
       near((got ->> 'accuracy')::float8, (SELECT avg((y = (p > 0.5))::int) FROM scored)) AS accuracy,
       near((got ->> 'auc')::float8, (SELECT avg((sign(s.p - t.p) + 1) / 2) FROM scored s, scored t WHERE s.y AND NOT t.y)) AS auc,
       near((got ->> 'aucpr')::float8,
            (SELECT avg(precision) FROM (SELECT y, avg(y::int) OVER (ORDER BY p DESC) AS precision FROM scored) s WHERE y)) AS aucpr
FROM metrics(:'m', 'yes_no') got;
SELECT array_agg((actual, predicted, rows)::text ORDER BY actual, predicted) =
       (SELECT array_agg(r::text ORDER BY r) FROM (SELECT y::text, (p > 0.5)::text AS q, count(*) FROM scored GROUP BY 1, 2) r) AS confusion
FROM gbm_confusion(:'m'::bytea, 'yes_no');
SELECT metric, value IS NULL AS undefined FROM gbm_evaluate(:'m'::bytea, 'SELECT * FROM yes_no WHERE y');

CREATE VIEW graded AS SELECT a, c, (y / 2)::int::text AS y FROM mixed;
SELECT objective, near((got ->> 'mlogloss')::float8, avg(-ln((gbm_probabilities(m, t) ->> y)::float8))) AS mlogloss,
       near((got ->> 'accuracy')::float8, avg((gbm_classify(m, t) = y)::int)) AS accuracy
FROM unnest('{softmax, ova}'::text[]) objective, gbm_fit('graded', 'y', jsonb_build_object('n_estimators', 2, 'objective', objective)) m,
     metrics(m, 'graded') got, graded t
GROUP BY objective, got ORDER BY 1;
CALL refuse($$SELECT gbm_evaluate(gbm_fit('graded', 'y', exact()), 'SELECT a, c, ''new'' AS y FROM mixed')$$);

SELECT gbm_fit('SELECT a, y FROM mixed', 'y', '{"n_estimators": 9, "quantile_alpha": [0.1, 0.9]}') AS m \gset
SELECT near((got ->> 'coverage@0.1')::float8, avg((y <= o[1])::int), 1e-3) AS low, near((got ->> 'coverage@0.9')::float8, 0.9, 0.01) AS high,
       near((got ->> 'quantile')::float8, avg(greatest(0.1 * (y - o[1]), 0.9 * (o[1] - y)) + greatest(0.9 * (y - o[2]), 0.1 * (o[2] - y))) / 2) AS pinball
FROM mixed t, gbm_outputs(:'m'::bytea, t) o, metrics(:'m', 'mixed') got GROUP BY got;

-- The offset leaves no ties to break.
CREATE VIEW results AS SELECT a, id % 60 AS q, greatest(y::int - 3, 0) AS y, noise(id, 11) AS o FROM mixed WHERE id <= 1500;
SELECT gbm_fit('results', 'y', '{"n_estimators": 2, "group": "q", "offset": "o"}') AS m \gset
WITH ranked AS (
    SELECT q, y, row_number() OVER by_score AS rank, sum((y > 0)::int) OVER by_score AS hits, row_number() OVER (PARTITION BY q ORDER BY y DESC) AS ideal
    FROM results t WINDOW by_score AS (PARTITION BY q ORDER BY gbm_predict(:'m'::bytea, t) DESC)
), groups AS (
    SELECT sum((2 ^ y - 1) / ln(rank + 1)) FILTER (WHERE rank <= 10) / sum((2 ^ y - 1) / ln(ideal + 1)) FILTER (WHERE ideal <= 10) AS ndcg,
           avg(hits::float8 / rank) FILTER (WHERE y > 0) AS ap
    FROM ranked GROUP BY q)
SELECT near((got ->> 'ndcg@10')::float8, avg(ndcg)) AS ndcg, near((got ->> 'map')::float8, avg(ap)) AS map
FROM groups, metrics(:'m', 'results') got GROUP BY got;

CREATE VIEW spells AS SELECT a, (y + 2)::int AS y, flag FROM mixed WHERE id <= 1200;
SELECT gbm_fit('spells', 'y', '{"n_estimators": 2, "event": "flag"}') AS m \gset
SELECT near((metrics(:'m', 'spells') ->> 'cox-nloglik')::float8, avg(ln(at_risk / risk)) FILTER (WHERE flag)) AS cox
FROM (SELECT flag, risk, sum(risk) OVER (ORDER BY y DESC) AS at_risk FROM spells t, gbm_predict(:'m'::bytea, t) risk) s;

-- What training measures is what the stored model scores, however the trees were grown and weighed.
SELECT options, near(validation, (metrics(m, 'SELECT * FROM mixed WHERE flag') ->> metric)::float8) AS validation,
       near(training, (metrics(m, 'SELECT * FROM mixed WHERE NOT flag') ->> metric)::float8) AS training
FROM unnest(ARRAY['{}', '{"num_leaves": 12}', '{"grow_policy": "symmetric"}', '{"booster": "dart", "rate_drop": 0.4}',
                  '{"booster": "dart", "rate_drop": 0.4, "num_leaves": 5, "num_parallel_tree": 2, "subsample": 0.5}',
                  '{"num_parallel_tree": 3, "colsample_bynode": 0.5}', '{"subsample": 0.2, "sampling_method": "gradient_based"}',
                  '{"objective": "mae", "monotone_constraints": {"a": 1}}', '{"offset": "w"}']::jsonb[]) options,
     gbm_fit('mixed', 'y', options || '{"n_estimators": 8, "validation_column": "flag", "verbosity": 0}') m, gbm_history(m)
WHERE round = 8;
