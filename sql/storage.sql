-- However bins are stored, nothing is lost.

-- Rare values beside a common one get bins of their own, even those that the sample never saw.
SELECT fit_error('SELECT CASE WHEN i % 1000 = 0 THEN i / 1000 ELSE 0 END AS x, CASE WHEN i % 1000 = 0 THEN i / 1000 % 4 ELSE 0 END AS y
                  FROM generate_series(1, 20000) i', '{"max_depth": 20}') AS one_in_a_thousand;
SELECT gbm_fit('SELECT noise(i, 1)::real AS filler, (i = 77)::int AS x, (i = 77)::int * 5 AS y FROM generate_series(1, 600000) i',
               'y', exact('{"max_depth": 1}')) AS m \gset
SELECT gbm_predict(:'m'::bytea, '{"filler": 0.5, "x": 1}')::real AS one_in_all;

-- A step is found exactly once there is a bin for each value, in bytes, in shared memory and beyond it.
SELECT max_bin, fit_error(format('SELECT i AS x, (i > %s)::int * 5 AS y FROM generate_series(1, %s) i', count / 3, count),
                          jsonb_build_object('max_bin', max_bin, 'max_depth', 1))
FROM (VALUES (256, 255), (257, 257), (5000, 5000), (65536, 65535)) v (max_bin, count);
SELECT max_bin, count(DISTINCT gbm_predict(m, t)) AS scores
FROM mixed t, unnest('{2, 7}'::int[]) max_bin,
     gbm_fit('SELECT a, a AS y FROM mixed', 'y', exact(jsonb_build_object('max_bin', max_bin))) m
GROUP BY 1 ORDER BY 1;

-- JSON: numbers, flags, strings, nesting, tags and positions.
SELECT $$SELECT j::jsonb, y FROM (VALUES ('{"n": 1}', 1), ('{"n": 2}', 2), ('{"b": true}', 3), ('{"b": false}', 4), ('{"s": "x"}', 5),
         ('{"o": {"n": 1}}', 6), ('{"t": ["p", "q", "p"]}', 7), ('{"t": ["q"]}', 8), ('{"v": [0, 1]}', 9), ('{"v": [0, 2]}', 10),
         ('{"n": null}', 11), (NULL, 11)) v (j, y)$$ AS source \gset
SELECT fit_error(:'source', '{"max_depth": 12}');
SELECT gbm_fit(:'source', 'y', exact('{"max_depth": 12}')) AS m \gset
SELECT gbm_info(:'m'::bytea) -> 'features' AS features, gbm_predict(:'m'::bytea, '{"j": {"new": 1}}')::real AS unknown_key,
       gbm_predict(:'m'::bytea, '{}')::real AS no_keys;
CALL refuse(format($$SELECT gbm_predict(%L::bytea, '{"n": 1}')$$, :'m'));

-- The same values as arrays with NULLs, as arrays with zeros and as JSON give the same fit, though they are stored differently:
-- 120 exclusive flags, which are bundled, some of which collide late in the table, and 60 rare numbers as entries.
CREATE TABLE cells AS
SELECT i, f, v FROM generate_series(1, 4000) i, LATERAL (
    SELECT i % 40, 1 UNION SELECT 40 + i / 7 % 40, 1 UNION SELECT 80 + i / 11 % 40, 1
    UNION SELECT (i + 1) % 40, 1 WHERE i > 3500 AND i % 3 = 0
    UNION SELECT 120 + (noise(i, 1) * 60)::int % 60, 1 + (noise(i, 2) * 90)::int) c (f, v);
CREATE TABLE forms AS
SELECT i, (SELECT array_agg(c.v ORDER BY g) FROM generate_series(0, 179) g LEFT JOIN unnest(fs, vs) c (f, v) ON f = g) AS with_nulls,
       (SELECT array_agg(coalesce(c.v, 0) ORDER BY g) FROM generate_series(0, 179) g LEFT JOIN unnest(fs, vs) c (f, v) ON f = g) AS with_zeros,
       object, y
FROM (SELECT i, array_agg(f) AS fs, array_agg(v) AS vs, jsonb_object_agg(f, v) AS object,
             sum(noise(f, 3) * CASE WHEN f < 120 THEN 1 ELSE (v > 45)::int END) AS y FROM cells GROUP BY i) s;
CREATE TABLE fits AS
SELECT form, gbm_fit(format('SELECT %s, y FROM forms', form), 'y', exact('{"n_estimators": 3, "max_depth": 5}')) AS m
FROM unnest('{with_nulls, with_zeros, object}'::text[]) form;
SELECT form, near(sum(gbm_predict(m, f) - y), 0, 1e-3) AS unbiased,
       near(sum((gbm_predict(m, f) - y) ^ 2), (SELECT sum((gbm_predict(m, f) - y) ^ 2) FROM forms f, fits WHERE form = 'with_nulls'), 1e-4) AS same_loss
FROM forms f, fits GROUP BY form ORDER BY form;
-- Each leaf is the mean of the rows that score to it only if training and scoring sent every row the same way.
SELECT form, max(abs(bias)) < 1e-6 AS leaves_are_means
FROM (SELECT form, avg(y) - gbm_predict(m, f) AS bias
      FROM unnest('{with_nulls, with_zeros, object}'::text[]) form,
           gbm_fit(format('SELECT %s, y FROM forms', form), 'y', exact('{"max_depth": 30}')) m, forms f
      GROUP BY form, gbm_predict(m, f)) s
GROUP BY form ORDER BY form;

CALL refuse($$SELECT gbm_fit('SELECT array_agg(i::text) AS tags, 1 AS y FROM generate_series(1, 70000) i', 'y')$$);
