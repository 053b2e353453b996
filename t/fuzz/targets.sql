-- What the backend's fuzzers do with an input, and the models that they start from.
CREATE EXTENSION pg_gbm;
CREATE TABLE samples AS
SELECT i AS id, (i % 7)::real AS a, 'c' || i % 40 AS c, ARRAY[i % 3, i % 5] AS v, jsonb_build_object('k' || i % 2, i % 4) AS j,
       date '2020-01-01' + i AS d, 1 + i % 2 AS e, i % 7 + i % 40 % 2 * 9 + i % 5 + (i % 7 = 4)::int * 20 AS y
FROM generate_series(1, 400) i;
CREATE TABLE few AS SELECT * FROM samples WHERE id < 4;

CREATE VIEW seeds AS
SELECT gbm_fit(format('SELECT %s FROM samples', columns), 'y', '{"max_depth": 2, "verbosity": 0}' || options::jsonb) AS model
FROM (VALUES ('a, c, v, j, y', '{"n_estimators": 2}'), ('a, c, y > 9 AS y', '{"n_estimators": 2}'), ('a, (y % 3)::text AS y', '{"n_estimators": 1}'),
             ('a, e, y', '{"n_estimators": 1, "exposure": "e"}'), ('c, d, y', '{"learning_rate": 1, "early_stopping_rounds": 1}')) v (columns, options);

CREATE FUNCTION fuzz_model(model bytea) RETURNS int LANGUAGE plpgsql AS $$
DECLARE
    use text;
BEGIN
    PERFORM gbm_info(model);
    FOREACH use IN ARRAY ARRAY[
        'gbm_outputs($1, f), gbm_outputs($1, to_jsonb(f)), gbm_inputs($1, f), gbm_probabilities($1, f) FROM few f',
        'FROM few f, gbm_explain($1, f)', 'FROM gbm_predict_batch($1, ''few'', ''id'')', 'FROM gbm_explain_batch($1, ''few'', ''id'')',
        'FROM gbm_drift($1, ''few'')', 'gbm_importance($1), gbm_trees($1), gbm_history($1)', 'gbm_report($1)',
        'gbm_export($1, ''xgboost'')', 'gbm_export($1, ''lightgbm'')', 'gbm_export($1, ''onnx'')']
    LOOP
        BEGIN
            EXECUTE 'SELECT ' || use USING model;
        EXCEPTION WHEN internal_error THEN
            RAISE;
        WHEN OTHERS THEN
        END;
    END LOOP;
    RETURN 0;
END
$$;

CREATE FUNCTION fuzz_import(content bytea) RETURNS int LANGUAGE plpgsql AS $$
DECLARE
    model bytea := gbm_import(content);
BEGIN
    RETURN cardinality(gbm_outputs(model, array_fill(1.5, ARRAY[jsonb_array_length(gbm_info(model) -> 'features')])));
END
$$;
