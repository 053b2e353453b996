-- NULLs go the learned way, whichever side that is.
SELECT fit_error('SELECT * FROM (VALUES (1, 0), (2, 0), (NULL, 9), (NULL, 9)) v (x, y)', '{"max_depth": 1}') AS apart,
       fit_error('SELECT * FROM (VALUES (1, 0), (2, 9), (NULL, 9)) v (x, y)', '{"max_depth": 1}') AS with_high,
       fit_error('SELECT * FROM (VALUES (1, 9), (2, 0), (NULL, 9)) v (x, y)', '{"max_depth": 1}') AS with_low;

-- With no NULL in training, NULL follows the heavier child, and is not taken as 0.
SELECT gbm_fit('SELECT * FROM (VALUES (0, 1), (5, 7), (6, 7)) v (x, y)', 'y', exact()) AS m \gset
SELECT worst_error(:'m', 'SELECT NULL::int AS x, 7 AS y') AS heavy_right;
SELECT gbm_fit('SELECT * FROM (VALUES (-6, 7), (-5, 7), (0, 1)) v (x, y)', 'y', exact()) AS m \gset
SELECT worst_error(:'m', 'SELECT NULL::int AS x, 7 AS y') AS heavy_left;

-- NaN is missing, the zeros are equal, and infinities are the extremes.
SELECT $$SELECT x::float8, y FROM (VALUES ('-Infinity', 1), ('0', 2), ('-0', 4), ('1e300', 5), ('Infinity', 6), ('NaN', 7),
         (NULL, 9)) v (x, y)$$ AS source \gset
SELECT x, gbm_predict(m, t)::real FROM gbm_fit(:'source', 'y', exact()) m, (:source) t;

-- The `missing` option, in training and in scoring.
SELECT gbm_fit('SELECT * FROM (VALUES (1, 0), (2, 0), (-999, 8), (NULL, 10), (-1000, 0)) v (x, y)', 'y', exact('{"missing": -999}')) AS m \gset
SELECT worst_error(:'m', 'SELECT * FROM (VALUES (-999, 9), (NULL, 9), (-1000, 0), (-998, 0)) v (x, y)') AS marker;
SELECT gbm_fit('SELECT ARRAY[x]::real[] AS a, y FROM (VALUES (1, 0), (0, 8), (NULL, 10), (-1, 0)) v (x, y)', 'y', exact('{"missing": 0}')) AS m \gset
SELECT worst_error(:'m', $$SELECT '{0}'::real[] AS a, 9 AS y$$) AS in_array;

-- A column that is all NULL is harmless.
SELECT fit_error('SELECT i % 2 AS x, NULL::real AS r, NULL::text AS t, NULL::real[] AS a, NULL::jsonb AS j, i % 2 * 3 AS y
                  FROM generate_series(1, 9) i');
