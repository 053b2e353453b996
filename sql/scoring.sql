SELECT name, rows, features, trees FROM gbm_train('value', 'SELECT a, b, n, price, flag, c, y FROM mixed', 'y', '{"n_estimators": 21}');
SELECT name, rows, features, trees FROM gbm_train('binary', 'SELECT a, b, c, y > 3 AS y FROM mixed', 'y', '{"n_estimators": 9}');
SELECT name, rows, features, trees FROM gbm_train('multi', 'SELECT a, b, c, y::int::text AS y FROM mixed', 'y', '{"n_estimators": 3}');

-- One answer on every path. A batch's column is NULL where its function would be an error.
CREATE VIEW agreement AS
SELECT model, count(*), bool_and(outputs = gbm_outputs(model, t) AND outputs = gbm_outputs(gbm_model(model), to_jsonb(t))
                                 AND outputs = gbm_outputs(model, to_json(t)::text)) AS outputs,
       bool_and(CASE WHEN prediction IS NOT NULL THEN prediction = gbm_predict(model, t) END) AS prediction,
       bool_and(CASE WHEN label IS NOT NULL THEN label = gbm_classify(model, t)
                     AND (gbm_probabilities(model, t) ->> label)::float8 >= ALL (outputs) END) AS label
FROM unnest('{value, binary, multi}'::text[]) model, gbm_predict_batch(model, 'mixed', 'id') JOIN mixed t ON id = key
GROUP BY model ORDER BY model;
TABLE agreement;
SET parallel_setup_cost = 0;
SET min_parallel_table_scan_size = 0;
SET extra_float_digits = 3;
TABLE agreement;
RESET parallel_setup_cost;
RESET min_parallel_table_scan_size;
RESET extra_float_digits;

-- Columns are matched by name, and arrays by position.
SELECT gbm_fit('SELECT a, n, y FROM mixed', 'y', '{"n_estimators": 5}') AS m \gset
SELECT bool_and(p = gbm_predict(:'m'::bytea, reordered) AND p = gbm_predict(:'m'::bytea, ARRAY[a, n])
                AND p = gbm_predict(:'m'::bytea, ARRAY[a::float8, n]) AND p = gbm_predict(:'m'::bytea, jsonb_build_array(a, n))) AS same
FROM (SELECT n, a, 'extra' AS extra, gbm_predict(:'m'::bytea, t) AS p FROM mixed t) reordered;
PREPARE untyped AS SELECT gbm_predict('binary', $1) = gbm_predict('binary', '{"a": 0.5, "b": null, "c": "c1"}'::jsonb) AS same;
EXECUTE untyped('{"c": "c1", "b": null, "a": 0.5}');
SELECT gbm_predict(NULL::text, '{}') AS no_model, gbm_predict('value', NULL::mixed) AS no_input, gbm_model(NULL) AS no_name,
       (SELECT count(*) FROM gbm_predict_batch(NULL::bytea, 'mixed', 'id')) AS no_batch,
       (SELECT count(*) FROM gbm_predict_batch('value', 'SELECT * FROM mixed WHERE false', 'id')) AS no_rows;

-- A table that changes shape is read anew.
CREATE TABLE shifting AS SELECT 0.9::real AS a, 5 AS n;
SELECT gbm_predict(:'m'::bytea, s) AS before FROM shifting s \gset
ALTER TABLE shifting DROP a, ADD a float8 DEFAULT 0.9;
SELECT gbm_predict(:'m'::bytea, s) = :before AS same FROM shifting s;

-- Keys of any type, NULLs and repeats included.
SELECT key, count(*) FROM gbm_predict_batch('binary', 'SELECT *, nullif(id % 3 - 1, 0)::smallint AS k FROM mixed', 'k') GROUP BY 1 ORDER BY 1;
SELECT count(*) FROM gbm_predict_batch('binary', 'SELECT *, md5(id::text)::uuid AS k FROM mixed', 'k', NULL::uuid)
JOIN mixed t ON key = md5(id::text)::uuid AND prediction = gbm_predict('binary', t);
SELECT count(*) FROM gbm_predict_batch('binary', $$SELECT *, repeat('k', id % 500) || id AS k FROM mixed$$, 'k', NULL::text)
JOIN mixed t ON key = repeat('k', id % 500) || id AND prediction = gbm_predict('binary', t);

CALL refuse($$SELECT gbm_predict('multi', t) FROM mixed t$$);
CALL refuse($$SELECT gbm_classify('value', t) FROM mixed t$$);
CALL refuse($$SELECT gbm_predict('binary', t) FROM (SELECT a, c FROM mixed) t$$);
CALL refuse($$SELECT gbm_predict('binary', '{"a": 1, "B": 2, "c": "x"}')$$);
CALL refuse($$SELECT gbm_predict('binary', '{"a": 1, "b": 2, "c": 3}')$$);
CALL refuse($$SELECT gbm_predict('binary', '7')$$);
CALL refuse($$SELECT gbm_predict('binary', 7)$$);
CALL refuse($$SELECT gbm_predict('binary', ARRAY[1, 2, 3])$$);
CALL refuse(format('SELECT gbm_predict(%L::bytea, ARRAY[1, 2, 3])', :'m'));
CALL refuse($$SELECT * FROM gbm_predict_batch('binary', 'mixed', 'c')$$);
CALL refuse($$SELECT * FROM gbm_predict_batch('binary', 'mixed', 'ID')$$);
CALL refuse($$SELECT * FROM gbm_predict_batch('binary', 'SELECT id, a, b, n AS c FROM mixed', 'id')$$);

-- Only a function of the model's own bytes that reads no source is immutable.
SELECT proname, proargtypes[0]::regtype AS model, string_agg(DISTINCT provolatile::text, '') AS volatility
FROM pg_proc WHERE proname IN ('gbm_predict', 'gbm_info', 'gbm_predict_batch') GROUP BY 1, 2 ORDER BY 1, 3, 2;
