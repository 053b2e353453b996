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
    SET LOCAL gbm.memory_limit = '32MB';
    SET LOCAL gbm.gpu_memory_limit = '6MB';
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
