SELECT gbm_fit($$SELECT a, c, ARRAY[n, n] AS v, jsonb_build_object('k', price) AS j, y FROM mixed WHERE id <= 60$$, 'y',
               exact('{"max_depth": 3, "n_estimators": 2}')) AS m \gset
\set input '{"a": 0.5, "c": "c3", "v": [1, 2], "j": {"k": 4}}'

-- The header, as docs/model-format.md gives it.
CREATE FUNCTION u32(bytes bytea, at int) RETURNS bigint LANGUAGE sql
RETURN (SELECT sum(get_byte(bytes, at + i)::bigint << (8 * i)) FROM generate_series(0, 3) i);
SELECT encode(substr(m, 1, 4), 'escape') AS magic, u32(m, 4) AS version, u32(m, 8) = length(m) AS size, reseal(m) = m AS checksum
FROM (SELECT :'m'::bytea AS m) s;

SELECT gbm_predict(:'m'::bytea, :'input') > 0 AS scores;
CALL refuse(format('SELECT gbm_predict(%L::bytea, %L)', substr(:'m'::bytea, 1, 200), :'input'));
CALL refuse(format('SELECT gbm_predict(%L::bytea, %L)', substr(:'m'::bytea, 1, 9), :'input'));
CALL refuse(format('SELECT gbm_predict(%L::bytea, %L)', :'m'::bytea || '\x00', :'input'));
CALL refuse(format('SELECT gbm_predict(%L::bytea, %L)', set_bit(:'m'::bytea, 4000, 1 - get_bit(:'m'::bytea, 4000)), :'input'));
CALL refuse(format('SELECT gbm_predict(%L::bytea, %L)', set_byte(:'m'::bytea, 4, 99), :'input'));
CALL refuse($$SELECT gbm_info(''::bytea)$$);
