-- Any role can pass any bytes with a right checksum. They get an error about the model or the input, or else the
-- same answers from this device as from the backend's own code. GBM_DAMAGED_MODELS sets how many are tried.
\set damaged 1500
\getenv damaged GBM_DAMAGED_MODELS
SET client_min_messages = error;
CREATE TABLE victims AS
SELECT id, a, c, ARRAY[n, id] AS v, jsonb_build_object('k' || id % 2, price) AS j, date '2020-01-01' + id AS d, w, abs(y) AS y,
       y > 3 AS is_high, (id % 3)::text AS class
FROM mixed WHERE id <= 400;
CREATE TABLE few AS SELECT * FROM victims WHERE id <= 6;
CREATE TABLE sound AS
SELECT row_number() OVER () - 1 AS number, target,
       gbm_fit(format('SELECT %s, %s FROM victims LIMIT %s', features, target, rows), target, '{"max_depth": 2, "max_bin": 8}' || options::jsonb) AS model
FROM (VALUES ('a, c, v, j', 'y', 12, '{"n_estimators": 2}'), ('a, c', 'is_high', 30, '{"n_estimators": 2}'), ('a', 'class', 30, '{"n_estimators": 1}'),
             ('a, w', 'y', 30, '{"n_estimators": 1, "exposure": "w"}'), ('a', 'y', 30, '{"n_estimators": 1, "quantile_alpha": [0.2, 0.8]}'),
             ('c, d', 'y', 400, '{"learning_rate": 1, "early_stopping_rounds": 1}')) v (features, target, rows, options);

-- A statement's value, or NULL after an error that bad input may get.
CREATE FUNCTION answer(statement text, model bytea, target text DEFAULT NULL) RETURNS text LANGUAGE plpgsql AS $$
DECLARE
    result text;
BEGIN
    EXECUTE statement INTO result USING model, target;
    RETURN coalesce(result, '');
EXCEPTION WHEN data_exception OR syntax_error_or_access_rule_violation OR program_limit_exceeded OR feature_not_supported THEN
    RETURN NULL;
END
$$;

CREATE FUNCTION fate(model bytea, target text) RETURNS text LANGUAGE plpgsql AS $$
DECLARE
    scores text := answer('SELECT array_agg(gbm_outputs($1, f) ORDER BY id) FROM few f', model);
    batch text := answer($s$SELECT array_agg(outputs ORDER BY key) FROM gbm_predict_batch($1, 'few', 'id')$s$, model);
BEGIN
    IF scores IS NULL OR batch IS NULL THEN
        RETURN 'refused';
    END IF;
    IF scores <> batch
       OR answer('SELECT array_agg(contribution ORDER BY contribution) FROM few f, gbm_explain($1, f) WHERE feature IS NOT NULL', model) <>
          answer($s$SELECT array_agg(c ORDER BY c) FROM gbm_explain_batch($1, 'few', 'id'), unnest(contributions) c$s$, model) THEN
        RETURN 'DIFFERS: ' || model::text;
    END IF;
    PERFORM answer($s$SELECT gbm_report($1, 'few')$s$, model), answer($s$SELECT gbm_save('damaged', $1)$s$, model);
    RETURN CASE WHEN answer($s$SELECT gbm_info(gbm_fit('few', $2, '{"init_model": "damaged", "n_estimators": 1}'))$s$, model, target) IS NULL
                THEN 'scored' ELSE 'scored and continued' END;
END
$$;

-- Each trial sets one byte to an extreme or to anything, or moves it by one.
SELECT DISTINCT fate(reseal(set_byte(model, at, (ARRAY[0, 255, 127, any_byte, old + 1, old + 255])[1 + trial / 6 % 6] % 256)), target)
FROM generate_series(1, :damaged) trial JOIN sound ON number = trial % 6,
     floor(16 + noise(trial, 1) * (length(model) - 16)) AS position, CAST(position AS int) AS at,
     get_byte(model, at) AS old, CAST(noise(trial, 2) * 255 AS int) AS any_byte
ORDER BY 1;
DROP TABLE few;
