CREATE EXTENSION pg_gbm;
CREATE EXTENSION citext;

-- Uniform on [0, 1), and the same in every PostgreSQL release.
CREATE FUNCTION noise(i bigint, stream int) RETURNS float8 LANGUAGE sql IMMUTABLE PARALLEL SAFE
RETURN (hashint8extended(i, stream) & 4503599627370495) / 4503599627370496.0::float8;

-- Options under which one tree gives each leaf the mean of its rows.
CREATE FUNCTION exact(more jsonb DEFAULT '{}') RETURNS jsonb LANGUAGE sql IMMUTABLE
RETURN '{"n_estimators": 1, "learning_rate": 1, "reg_lambda": 0, "min_child_weight": 0}' || more;

CREATE FUNCTION near(a float8, b float8, tolerance float8 DEFAULT 1e-6) RETURNS boolean LANGUAGE sql IMMUTABLE
RETURN abs(a - b) <= tolerance * greatest(abs(b), 1);

-- Runs a statement that must fail, and shows how.
CREATE PROCEDURE refuse(statement text) LANGUAGE plpgsql AS $$
DECLARE
    hint text;
BEGIN
    BEGIN
        EXECUTE statement;
    EXCEPTION WHEN OTHERS THEN
        GET STACKED DIAGNOSTICS hint = PG_EXCEPTION_HINT;
        RAISE INFO '% %', SQLSTATE, SQLERRM USING HINT = coalesce(nullif(hint, ''), 'none');
        RETURN;
    END;
    RAISE 'the statement succeeded';
END
$$;

-- Scores a table by row, as JSON and in a batch. Returns the largest error against y, or NULL if the ways differ.
CREATE FUNCTION worst_error(model bytea, source text) RETURNS numeric LANGUAGE plpgsql AS $$
DECLARE
    result numeric;
BEGIN
    EXECUTE format('CREATE TEMP TABLE numbered AS SELECT row_number() OVER () AS row_number, s.* FROM (%s) s', source);
    EXECUTE $q$
        SELECT CASE WHEN bool_and(b.prediction = gbm_predict($1, t.*) AND b.prediction = gbm_predict($1, to_jsonb(t.*)))
                     AND count(*) = (SELECT count(*) FROM numbered)
                    THEN round(max(abs(b.prediction - t.y))::numeric, 3) END
        FROM numbered t JOIN gbm_predict_batch($1, 'numbered', 'row_number') b ON b.key = t.row_number
    $q$ INTO result USING model;
    DROP TABLE numbered;
    RETURN result;
END
$$;

-- 0 when one tree learns the source's y exactly, and every way of scoring agrees.
CREATE FUNCTION fit_error(source text, more jsonb DEFAULT '{}') RETURNS numeric LANGUAGE sql
RETURN worst_error(gbm_fit(source, 'y', exact(more)), source);

-- Gives a model the right CRC-32C, from a table that is worked out bit by bit.
CREATE TABLE crc_steps AS
WITH RECURSIVE s (byte, bit, crc) AS (
    SELECT i, 0, i::bigint FROM generate_series(0, 255) i
    UNION ALL SELECT byte, bit + 1, (crc >> 1) # ((crc & 1) * 2197175160) FROM s WHERE bit < 8)
SELECT array_agg(crc ORDER BY byte) AS steps FROM s WHERE bit = 8;
CREATE FUNCTION reseal(model bytea) RETURNS bytea LANGUAGE plpgsql AS $$
DECLARE
    steps bigint[] := (SELECT steps || '{}' FROM crc_steps);
    crc bigint := 4294967295;
BEGIN
    FOR i IN 16..length(model) - 1 LOOP
        crc := steps[1 + ((crc # get_byte(model, i)) & 255)] # (crc >> 8);
    END LOOP;
    FOR i IN 0..3 LOOP
        model := set_byte(model, 12 + i, ((~crc >> (8 * i)) & 255)::int);
    END LOOP;
    RETURN model;
END
$$;

CREATE TABLE mixed AS
SELECT i AS id, noise(i, 1)::real AS a, CASE WHEN noise(i, 2) > 0.2 THEN noise(i, 3) END AS b,
       (noise(i, 4) * 1000)::int AS n, (noise(i, 5) * 100)::numeric(5, 2) AS price, noise(i, 6) > 0.5 AS flag,
       'c' || (noise(i, 7) * 40)::int AS c, 0.5 + noise(i, 8) AS w, noise(i, 9) AS luck
FROM generate_series(1, 6000) i;
ALTER TABLE mixed ADD y float8, ADD PRIMARY KEY (id);
UPDATE mixed SET y = sin(6 * a) + coalesce(b, 2) + flag::int * price / 50 + substr(c, 2)::int % 3 + luck;
ALTER TABLE mixed DROP luck;
