CREATE VIEW few AS SELECT id, a, b, n, flag, c, y, y > 3 AS high FROM mixed WHERE id <= 600;

-- Early stopping keeps the rounds up to the best, whichever way the metric points.
SELECT metric, trees = best AND near(score, best_value) AS kept_best, rounds = best + 4 AS waited, kept = best AS marked
FROM unnest('{logloss, auc}'::text[]) wanted,
     gbm_train('stopped', 'few', 'high', jsonb_build_object('n_estimators', 500, 'early_stopping_rounds', 4, 'eval_metric', wanted,
                                                            'features', '["a", "b", "n", "c"]'::jsonb, 'validation_fraction', 0.3)) s,
     LATERAL (SELECT max(round) AS rounds, count(*) FILTER (WHERE kept) AS kept,
                     (array_agg(round ORDER BY CASE wanted WHEN 'auc' THEN -validation ELSE validation END, round))[1] AS best,
                     CASE wanted WHEN 'auc' THEN max(validation) ELSE min(validation) END AS best_value
              FROM gbm_history((SELECT gbm_fit('few', 'high', jsonb_build_object('n_estimators', 500, 'early_stopping_rounds', 4, 'eval_metric', wanted,
                                'features', '["a", "b", "n", "c"]'::jsonb, 'validation_fraction', 0.3))))) h;

SELECT trees, metric, score
FROM gbm_train('one_class', 'SELECT a, high, high AND flag AS held FROM few', 'high',
               '{"n_estimators": 9, "early_stopping_rounds": 2, "eval_metric": "auc", "validation_column": "held"}');

-- A constant model is the mean of the rows that were fitted, which shows which those were.
SET client_min_messages = error;
CREATE FUNCTION fitted_mean(source text, options jsonb) RETURNS numeric LANGUAGE sql
RETURN round(gbm_predict(gbm_fit(source, 'y', exact('{"gamma": 1e30, "features": ["x"]}' || options)), '{"x": 1}')::numeric, 3);
SELECT fitted_mean('SELECT 1 AS x, i > 4 AS held, i AS y FROM generate_series(1, 10) i', '{"validation_column": "held"}') AS first_four,
       fitted_mean('SELECT i AS x, i AS y FROM generate_series(1, 10) i', '{"validation_order": "x", "validation_fraction": 0.2}') AS first_eight,
       fitted_mean('SELECT 1 AS x, i / 4 AS day, i AS y FROM generate_series(0, 11) i', '{"validation_order": "day", "validation_fraction": 0.25}') AS ties_together,
       fitted_mean('SELECT i AS x, i AS y FROM generate_series(1, 10) i', '{"validation_order": "x", "refit": true}') AS refitted,
       fitted_mean('SELECT 1 AS x, i % 2 AS entity, i % 2 * 10 + i / 100.0 AS y FROM generate_series(0, 19) i', '{"validation_group": "entity"}')
           IN (0.09, 10.1) AS one_entity,
       bit_count((7 * fitted_mean('SELECT i AS x, 2 ^ i AS y FROM generate_series(0, 9) i', '{"validation_fraction": 0.3}'))::int::bit(10)) AS seven_of_ten,
       fitted_mean('SELECT 1 AS x, i % 2 * 10 AS y FROM generate_series(1, 4000) i', '{"validation_fraction": 0.3}') BETWEEN 4.8 AND 5.2 AS copies_apart;
RESET client_min_messages;
CALL refuse($$SELECT gbm_fit('SELECT a, y, false AS held FROM few', 'y', '{"validation_column": "held"}')$$);
CALL refuse($$SELECT gbm_fit('SELECT a, y, true AS held FROM few', 'y', '{"validation_column": "held"}')$$);

-- With no options it stops by itself, and its score is about the noise that the target has: sqrt(1 / 12).
SELECT trees BETWEEN 50 AND 1999 AS stopped, metric, score BETWEEN 0.28 AND 0.34 AS honest FROM gbm_train('plain', 'mixed', 'y', '{"verbosity": 0}');
SELECT trees AS rounds_in_no_time FROM gbm_train('hurried', 'SELECT a, y FROM mixed', 'y', '{"n_estimators": 100000, "time_limit": 1e-9}');

-- Continuing a model is like training for longer, and works on new values, categories and sparse features.
SELECT trees FROM gbm_train('begun', 'SELECT c, n % 9 AS n, y FROM mixed', 'y', '{"n_estimators": 3, "max_depth": 2}');
SELECT bool_and(near(gbm_predict(continued, t), gbm_predict(whole, t), 1e-5)) AS same
FROM (SELECT c, n % 9 AS n FROM mixed) t,
     gbm_fit('SELECT c, n % 9 AS n, y FROM mixed', 'y', '{"n_estimators": 2, "max_depth": 2, "init_model": "begun"}') continued,
     gbm_fit('SELECT c, n % 9 AS n, y FROM mixed', 'y', '{"n_estimators": 5, "max_depth": 2}') whole;
CREATE VIEW shifted AS
SELECT id, a + id / 3000 AS a, c || id / 4000 AS c, jsonb_build_object('k' || n % 5 + id / 3000 * 3, price) AS j, (y / 3)::int::text AS y FROM mixed;
SELECT trees FROM gbm_train('early', 'SELECT * FROM shifted WHERE id < 3000', 'y', '{"n_estimators": 3, "verbosity": 0}');
SELECT trees FROM gbm_train('later', 'SELECT * FROM shifted WHERE id > 1500', 'y', '{"n_estimators": 3, "init_model": "early"}');
SELECT near(training, (SELECT value FROM gbm_evaluate('later', 'SELECT * FROM shifted WHERE id > 1500') WHERE metric = 'mlogloss')) AS merged_whole
FROM gbm_history('later') WHERE round = 3;
CALL refuse($$SELECT gbm_fit('mixed', 'y', '{"init_model": "begun", "objective": "mae"}')$$);
CALL refuse($$SELECT gbm_fit('mixed', 'y', '{"init_model": "begun", "exclude": ["c"]}')$$);
CALL refuse($$SELECT gbm_fit('SELECT c, y FROM mixed', 'y', '{"init_model": "begun"}')$$);
