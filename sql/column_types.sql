-- Close values of every type can be told apart, and each way of scoring reads them alike.
CREATE DOMAIN positive AS int CHECK (VALUE > 0);
CREATE DOMAIN samples AS real[];
CREATE TYPE mood AS ENUM ('sad', 'glad');
SET TimeZone = 'Asia/Kathmandu';
SET DateStyle = 'SQL, DMY';
SELECT type, low, high, fit_error(format('SELECT x::%s, y FROM (VALUES (%L, 1), (%L, 5), (NULL, 9)) v (x, y)', type, low, high))
FROM (VALUES
    ('smallint', '-32768', '-32767'), ('int', '20180130', '20180131'), ('int', '16777216', '16777217'),
    ('int', '-2147483648', '-2147483647'), ('bigint', '1152921504606846976', '1152921504606846977'),
    ('bigint', '-9223372036854775808', '-9223372036854775807'), ('bigint', '9223372036854775806', '9223372036854775807'),
    ('real', '1', '1.0000001'), ('real', '-Infinity', '-3e38'), ('float8', '0.1', '0.10000000000000002'),
    ('float8', '0', '5e-324'), ('numeric', '0.1', '0.4'), ('numeric', '1234567.8', '1234567.9'), ('numeric', '1e300', '1e400'),
    ('boolean', 'false', 'true'), ('date', '2020-02-28', '2020-02-29'), ('date', '-infinity', '4000-01-01 BC'),
    ('date', '9999-01-01', 'infinity'), ('time', '23:59:59.999999', '24:00'), ('timetz', '12:00+02', '12:00+01'),
    ('timestamp', '2024-05-05 01:02:03.000001', '2024-05-05 01:02:03.000002'), ('timestamp', '2024-01-01', 'infinity'),
    ('timestamptz', '2024-05-05 01:02:03.000001', '2024-05-05 01:02:03.000002'),
    ('interval', '1 month', '30 days 0.000001 seconds'), ('money', '9.99', '10.00'), ('varchar(3)', 'a', 'a '),
    ('char(4)', 'a', 'b'), ('"char"', 'a', 'b'), ('name', 'a', 'b'), ('citext', 'a', 'B'), ('mood', 'sad', 'glad'),
    ('uuid', '00000000-0000-0000-0000-000000000001', '00000000-0000-0000-0000-000000000002'), ('positive', '1', '2'),
    ('real[]', '{1,2}', '{1,3}'), ('float8[]', '{{1,2},{3,NULL}}', '{{1,2},{3,4}}'), ('smallint[]', '{1}', '{2}'),
    ('bigint[]', '{1152921504606846976}', '{1152921504606846977}'), ('numeric[]', '{0.1,NaN}', '{0.4,1}'),
    ('boolean[]', '{t,f}', '{t,t}'), ('positive[]', '{1}', '{2}'), ('samples', '{1}', '{2}'),
    ('text[]', '{a,b}', '{a,c}'), ('char(3)[]', '{a}', '{b}'), ('mood[]', '{sad}', '{glad,sad}'), ('citext[]', '{a}', '{B}'),
    ('jsonb', '{"a": 1}', '{"a": 2}'), ('json', '{"a": "x"}', '{"a": "y"}')
) v (type, low, high);

-- A time means the same in every session.
SELECT gbm_fit($$SELECT x::timestamptz, y FROM (VALUES ('2024-03-04 10:00Z', 1), ('2024-03-04 10:02Z', 5)) v (x, y)$$, 'y', exact()) AS m \gset
SELECT gbm_predict(:'m'::bytea, '{"x": "2024-03-04 10:00:59"}')::real AS before, gbm_predict(:'m'::bytea, '{"x": "2024-03-04 10:01"}')::real AS after;
RESET TimeZone;
RESET DateStyle;

-- numeric converts exactly as a cast to float8 does: a model of one scores the other alike, at every cut.
CREATE TABLE decimals AS
SELECT x, rank() OVER (ORDER BY x) % 2 AS y
FROM (SELECT DISTINCT round((noise(i, 1) - 0.5)::numeric / 7, i % 25) * 10::numeric ^ (i % 13 - 4) AS x FROM generate_series(1, 200) i) s;
SELECT gbm_fit('SELECT x, y::real FROM decimals', 'y', exact('{"max_depth": 40, "n_estimators": 4}')) AS m \gset
SELECT substr(:'m'::bytea, position('FEAT' IN :'m'::bytea)) = substr(m, position('FEAT' IN m)) AS same_cuts_and_trees
FROM gbm_fit('SELECT x::float8, y::real FROM decimals', 'y', exact('{"max_depth": 40, "n_estimators": 4}')) m;

-- A column's type may change where its meaning does not.
SELECT gbm_fit('SELECT * FROM (VALUES (2, 1), (3, 5)) v (x, y)', 'y', exact()) AS m \gset
SELECT type, worst_error(:'m', format('SELECT x::%s, y FROM (VALUES (-1e10, 1), (2, 1), (3, 5), (1e10, 5)) v (x, y)', type))
FROM unnest('{bigint, real, float8, numeric}'::text[]) type;
SELECT gbm_predict(:'m'::bytea, '{"x": 2.99}')::real AS between_integers;
CALL refuse(format($$SELECT gbm_predict(%L::bytea, t) FROM (SELECT 'two' AS x) t$$, :'m'));
CALL refuse(format($$SELECT gbm_predict(%L::bytea, '{"x": "2"}')$$, :'m'));
SELECT gbm_fit($$SELECT x::timestamp, y FROM (VALUES ('2024-03-04', 1), ('2024-03-06', 5)) v (x, y)$$, 'y', exact()) AS m \gset
SELECT worst_error(:'m', $$SELECT x::date, y FROM (VALUES ('-infinity', 1), ('2024-03-04', 1), ('2024-03-05', 5)) v (x, y)$$) AS date;
CALL refuse(format($$SELECT gbm_predict(%L::bytea, t) FROM (SELECT now() AS x) t$$, :'m'));
CALL refuse(format($$SELECT gbm_predict(%L::bytea, '{"x": "soon"}')$$, :'m'));

CALL refuse($$SELECT gbm_fit('SELECT point(1, 2) AS "the ""spot""", a, y FROM mixed', 'y')$$);
CALL refuse($$SELECT gbm_fit('SELECT ARRAY[now()] AS times, y FROM mixed', 'y')$$);
CALL refuse($$SELECT gbm_fit('SELECT CASE WHEN id < 9 THEN ARRAY[a, a] ELSE ARRAY[a, a, a] END AS v, y FROM mixed', 'y')$$);
CALL refuse($$SELECT gbm_fit('SELECT array_fill(1, ARRAY[100001]) AS v, 1 AS y', 'y')$$);

-- An array whose length shows only after many NULLs.
SELECT fit_error('SELECT CASE WHEN i > 50 THEN ARRAY[0, i % 2] END AS v, i % 3 AS x, CASE WHEN i > 50 THEN i % 2 ELSE 7 + i % 3 END AS y
                  FROM generate_series(1, 99) i');

-- All 1,600 columns of a table.
SELECT format('CREATE TABLE widest AS SELECT %s, (i / 2 %% 2) * 3 AS y FROM generate_series(1, 40) i',
              string_agg(format('(%s)::smallint AS c%s', CASE WHEN c = 1599 THEN 'i / 2 % 2' ELSE 'i % 2' END, c), ', ')) AS statement
FROM generate_series(1, 1599) c \gset
:statement;
SELECT gbm_fit('widest', 'y', exact()) AS m \gset
SELECT jsonb_array_length(gbm_info(:'m'::bytea) -> 'features') AS features, bool_and(near(gbm_predict(:'m'::bytea, w), y)) AS by_row,
       (SELECT bool_and(near(prediction, key)) FROM gbm_predict_batch(:'m'::bytea, 'widest', 'y')) AS in_batch
FROM widest w;
