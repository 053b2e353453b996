SELECT gbm_fit($$SELECT a, c, ARRAY[n, n] AS v, jsonb_build_object('k', price) AS j, y FROM mixed WHERE id <= 60$$, 'y',
               exact('{"max_depth": 3, "n_estimators": 2}')) AS m \gset
\set input '{"a": 0.5, "c": "c3", "v": [1, 2], "j": {"k": 4}}'

-- The header, as docs/model-format.md gives it. The checksum is worked out here, bit by bit.
CREATE FUNCTION u32(bytes bytea, at int) RETURNS bigint LANGUAGE sql
RETURN (SELECT sum(get_byte(bytes, at + i)::bigint << (8 * i)) FROM generate_series(0, 3) i);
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
SELECT encode(substr(m, 1, 4), 'escape') AS magic, u32(m, 4) AS version, u32(m, 8) = length(m) AS size, reseal(m) = m AS checksum
FROM (SELECT :'m'::bytea AS m) s;

SELECT gbm_predict(:'m'::bytea, :'input') > 0 AS scores;
CALL refuse(format('SELECT gbm_predict(%L::bytea, %L)', substr(:'m'::bytea, 1, 200), :'input'));
CALL refuse(format('SELECT gbm_predict(%L::bytea, %L)', substr(:'m'::bytea, 1, 9), :'input'));
CALL refuse(format('SELECT gbm_predict(%L::bytea, %L)', :'m'::bytea || '\x00', :'input'));
CALL refuse(format('SELECT gbm_predict(%L::bytea, %L)', set_bit(:'m'::bytea, 4000, 1 - get_bit(:'m'::bytea, 4000)), :'input'));
CALL refuse(format('SELECT gbm_predict(%L::bytea, %L)', set_byte(:'m'::bytea, 4, 99), :'input'));
CALL refuse($$SELECT gbm_info(''::bytea)$$);

-- Past the checksum, no changed byte may do worse than raise an error about the model or the input.
CREATE FUNCTION survives(model bytea, input text) RETURNS text LANGUAGE plpgsql AS $$
BEGIN
    PERFORM gbm_outputs(model, input), gbm_info(model);
    RETURN 'scored';
EXCEPTION WHEN data_exception OR syntax_error_or_access_rule_violation OR program_limit_exceeded THEN
    RETURN 'refused';
END
$$;
SELECT DISTINCT survives(reseal(set_byte(m, at, CASE WHEN at % 2 = 0 THEN 255 ELSE (get_byte(m, at) + 1) % 256 END)), :'input')
FROM (SELECT :'m'::bytea AS m) s, generate_series(16, length(m) - 1) at ORDER BY 1;
