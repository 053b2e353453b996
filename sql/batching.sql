SET client_min_messages = warning; -- a slow run reports its progress
SELECT trees FROM gbm_train('batched', 'SELECT a, b, n, price, y FROM mixed', 'y', '{"n_estimators": 7}');
SELECT trees FROM gbm_train('batched classes', 'SELECT a, c, (y / 2)::int::text AS y FROM mixed', 'y', '{"n_estimators": 2}');
SELECT trees FROM gbm_train('batched rate', 'SELECT a, w, n AS y FROM mixed', 'y', '{"n_estimators": 2, "exposure": "w"}');
CREATE TABLE rows_to_score AS SELECT id, a, b, n, price, c, CASE WHEN id = 3000 THEN -1 ELSE w END AS w FROM mixed ORDER BY id;
CREATE INDEX ON rows_to_score (n);
CREATE TABLE split_rows (LIKE rows_to_score) PARTITION BY RANGE (id);
CREATE TABLE split_low PARTITION OF split_rows FOR VALUES FROM (0) TO (2000);
CREATE TABLE split_high (w float8, c text, price numeric(5, 2), n int, b float8, a real, id int);
ALTER TABLE split_rows ATTACH PARTITION split_high FOR VALUES FROM (2000) TO (9999);
INSERT INTO split_rows TABLE rows_to_score;
CREATE TABLE mixed_by_id AS SELECT id, a, b, n, price FROM mixed ORDER BY id;
CREATE INDEX ON mixed_by_id (id);
CREATE TABLE documents AS SELECT CASE WHEN id % 7 > 0 THEN to_jsonb(t) END AS document FROM rows_to_score t;
ANALYZE rows_to_score, split_rows, mixed_by_id, documents;

-- It works in a session's first query, and can be turned off.
\connect
EXPLAIN (COSTS OFF) SELECT avg(gbm_predict('batched', t)) FROM rows_to_score t WHERE id > 5;
SET gbm.enable_batching = off;
EXPLAIN (COSTS OFF) SELECT avg(gbm_predict('batched', t)) FROM rows_to_score t WHERE id > 5;
RESET gbm.enable_batching;

-- A query's rows in their order, or its error.
CREATE FUNCTION outcome(query text, batching text) RETURNS text LANGUAGE plpgsql AS $$
DECLARE
    digest text;
BEGIN
    PERFORM set_config('gbm.enable_batching', batching, true);
    EXECUTE 'CREATE TEMP TABLE outcome AS ' || query;
    EXECUTE 'SELECT md5(string_agg(o::text, '','')) FROM outcome o' INTO digest;
    DROP TABLE outcome;
    RETURN digest;
EXCEPTION WHEN OTHERS THEN
    RETURN SQLERRM;
END
$$;
CREATE FUNCTION is_batched(query text) RETURNS boolean LANGUAGE plpgsql SET gbm.enable_batching = on AS $$
DECLARE
    plan json;
BEGIN
    EXECUTE 'EXPLAIN (FORMAT JSON, VERBOSE) ' || query INTO plan;
    RETURN plan::text LIKE '%GbmBatch%';
END
$$;
CREATE TABLE queries (name text, query text, is_ordered boolean DEFAULT true);
INSERT INTO queries VALUES
    ('select list', $$SELECT id, ctid AS place, tableoid::regclass AS home, gbm_predict('batched', t) FROM rows_to_score t$$, false),
    ('every function', $$SELECT gbm_classify('batched classes', t), gbm_probabilities('batched classes', t), gbm_outputs('batched', t) AS o,
                                gbm_outputs('batched classes', t, true), t FROM rows_to_score t ORDER BY id$$, true),
    ('filter', $$SELECT id FROM rows_to_score t WHERE id > 9 AND gbm_predict('batched', t) > 3 ORDER BY id$$, true),
    ('sort key', $$SELECT id FROM rows_to_score t ORDER BY gbm_predict('batched', t), id LIMIT 50$$, true),
    ('aggregate', $$SELECT max(gbm_predict('batched', t) - a), sum(gbm_predict('batched', t)::numeric), count(t) FROM rows_to_score t WHERE id % 3 > 0$$, true),
    ('groups', $$SELECT gbm_classify('batched classes', t), min(gbm_predict('batched', t)) FROM rows_to_score t GROUP BY 1 ORDER BY 1$$, true),
    ('partitions', $$SELECT sum(gbm_predict('batched', t)::numeric) FROM split_rows t$$, true),
    ('subquery row', $$SELECT gbm_predict('batched', s) FROM (SELECT n, price, a AS b, b AS a FROM rows_to_score) s ORDER BY 1$$, true),
    ('bitmap scan', $$SELECT gbm_predict('batched', t) FROM rows_to_score t WHERE n < 20 OR n > 990 ORDER BY id$$, true),
    ('model by subquery', $$SELECT max(gbm_predict((SELECT gbm_model('batched')), t)), min(gbm_predict(gbm_model('batched', 1), t)) FROM rows_to_score t$$, true),
    ('model per rescan', $$SELECT (SELECT sum((gbm_outputs(m, t))[1]::numeric) FROM (SELECT * FROM rows_to_score) t WHERE gbm_outputs(m, t) > '{-99}')
                           FROM unnest('{batched, batched classes, batched}'::text[]) m$$, true),
    ('aggregate per rescan', $$SELECT (SELECT sum((gbm_predict(m, t))::numeric) FROM rows_to_score t WHERE w > 0) FROM unnest('{batched, batched rate}'::text[]) m$$, true),
    ('bad row', $$SELECT gbm_predict('batched rate', t) FROM rows_to_score t$$, true),
    ('bad row past the limit', $$SELECT gbm_predict('batched rate', t) FROM rows_to_score t LIMIT 2999$$, false),
    ('bad row under CASE', $$SELECT CASE WHEN w > 0 THEN gbm_predict('batched rate', t) END FROM rows_to_score t ORDER BY id$$, true),
    ('bad row under FILTER', $$SELECT max(gbm_predict('batched rate', t)) FILTER (WHERE w > 0) FROM rows_to_score t$$, true),
    ('no such model', $$SELECT gbm_predict('nothing', t) FROM rows_to_score t$$, true),
    ('no such model under CASE', $$SELECT CASE WHEN id < 0 THEN gbm_predict('nothing', t) END FROM rows_to_score t$$, true),
    ('failing filter past the limit', $$SELECT gbm_predict('batched', t) FROM rows_to_score t WHERE 1 / (id - 9) < 5 LIMIT 3$$, false),
    ('index scan', $$SELECT gbm_predict('batched', t) FROM mixed_by_id t WHERE id BETWEEN 100 AND 400 ORDER BY id$$, true),
    ('join', $$SELECT t.id, u.c, gbm_predict('batched', t) FROM rows_to_score t JOIN rows_to_score u ON u.id = t.n ORDER BY 1$$, true),
    ('row of a join', $$SELECT sum(gbm_predict('batched', s)::numeric) FROM (SELECT t.a, t.b, u.n, u.price FROM rows_to_score t JOIN rows_to_score u ON u.id = t.n) s$$, true),
    ('outer join', $$SELECT t.id, gbm_predict('batched', u) FROM rows_to_score t LEFT JOIN rows_to_score u ON u.id = t.n AND u.a > 0 ORDER BY 1$$, true),
    ('failing join past the limit', $$SELECT gbm_predict('batched', t) FROM rows_to_score t JOIN rows_to_score u ON u.id = t.n AND 1 / (t.id - 9 + u.id * 0) < 5 LIMIT 3$$, false),
    ('JSON column', $$SELECT max(gbm_predict('batched', document)), count(gbm_predict('batched', document)) FROM documents$$, true),
    ('bad JSON', $$SELECT gbm_predict('batched rate', document) FROM documents$$, true),
    ('batch function', $$SELECT key, prediction + 1 AS more, label, outputs FROM gbm_predict_batch('batched', 'rows_to_score', 'id') WHERE key > 7 ORDER BY 1$$, true),
    ('batch function rescanned', $$SELECT n, (SELECT count(*) || min(key) FROM gbm_explain_batch(m, 'rows_to_score', 'c', NULL::text) WHERE base > n)
                                   FROM unnest('{batched, batched classes, NULL}'::text[]) m, generate_series(-1, 1) n ORDER BY 1, 2$$, true),
    ('locked', $$SELECT gbm_predict('batched', t) FROM rows_to_score t FOR UPDATE$$, false);
SELECT name, is_batched(query), outcome(query, 'on') = outcome(query, 'off') AS same, nullif(regexp_replace(outcome(query, 'on'), '^[0-9a-f]{32}$', ''), '') AS error
FROM queries;
SET parallel_setup_cost = 0;
SET parallel_tuple_cost = 0;
SET min_parallel_table_scan_size = 0;
EXPLAIN (COSTS OFF) SELECT avg(gbm_predict('batched', t)) FROM rows_to_score t;
SELECT bool_and(outcome(query, 'on') = outcome(query, 'off')) AS same_in_parallel FROM queries WHERE is_ordered;
RESET parallel_setup_cost;
RESET min_parallel_table_scan_size;

-- A row that row security hides causes no error, and a cursor stays on its row.
CREATE ROLE regress_gbm_reader SUPERUSER;
SET ROLE regress_gbm_reader;
SELECT version FROM gbm_save('own rate', gbm_model('batched rate'));
RESET ROLE;
ALTER ROLE regress_gbm_reader NOSUPERUSER;
GRANT SELECT ON rows_to_score TO regress_gbm_reader;
ALTER TABLE rows_to_score ENABLE ROW LEVEL SECURITY;
CREATE POLICY valid ON rows_to_score USING (w > 0);
SET ROLE regress_gbm_reader;
SELECT count(gbm_predict('own rate', t)), is_batched($$SELECT count(gbm_predict('own rate', t)) FROM rows_to_score t$$) FROM rows_to_score t;
CALL refuse($$SELECT count(gbm_predict('batched', t)) FROM rows_to_score t$$);
RESET ROLE;
DROP OWNED BY regress_gbm_reader;
DROP ROLE regress_gbm_reader;
BEGIN;
DECLARE walker NO SCROLL CURSOR FOR SELECT id, gbm_predict('batched', t) > 0 AS scored FROM rows_to_score t;
FETCH 2 FROM walker;
DELETE FROM rows_to_score WHERE CURRENT OF walker RETURNING id;
ROLLBACK;

-- A partition that has been read keeps neither its batches nor a job on the GPU.
CREATE TABLE daily (LIKE mixed_by_id, note text DEFAULT repeat('x', 1000)) PARTITION BY RANGE (id);
DO $$ BEGIN
    FOR i IN 0..29 LOOP
        EXECUTE format('CREATE TABLE daily_%s PARTITION OF daily FOR VALUES FROM (%s) TO (%s)', i, i * 200 + 1, i * 200 + 201);
    END LOOP;
END $$;
INSERT INTO daily TABLE mixed_by_id;
ANALYZE daily;
SELECT is_batched($$SELECT note, gbm_predict('batched', t) FROM daily t$$),
       (SELECT sum(total_bytes) < 3e6 FROM pg_backend_memory_contexts WHERE name LIKE 'pg_gbm batch%' AND score > -99) AS holds_little
FROM (SELECT note, gbm_predict('batched', t) AS score FROM daily t OFFSET 5999) last_row;

-- A larger model costs more.
CREATE FUNCTION cost(model text) RETURNS float8 LANGUAGE plpgsql AS $$
DECLARE
    plan json;
BEGIN
    EXECUTE format('EXPLAIN (FORMAT JSON) SELECT gbm_predict(%L, t) FROM rows_to_score t', model) INTO plan;
    RETURN plan -> 0 -> 'Plan' ->> 'Total Cost';
END
$$;
SELECT trees FROM gbm_train('batched large', 'SELECT a, b, n, price, y FROM mixed', 'y', '{"n_estimators": 200, "max_depth": 8}');
SELECT cost('batched large') > 3 * cost('batched') AS dearer;

-- One answer on every path, for trees that are swept, walked, or split on sets, and for models that alternate by row.
CREATE TABLE drawn AS
SELECT seed, gbm_fit(format('SELECT a, b, price, %s, y FROM mixed', (ARRAY['n', 'c', 'n::text'])[1 + seed % 3]), 'y',
                     jsonb_build_object('n_estimators', 2 + seed, 'max_depth', 1 + seed, 'max_bin', (ARRAY[256, 3000])[1 + seed / 6], 'min_child_weight', 0)) AS m
FROM generate_series(0, 11) seed;
CREATE TABLE probes AS SELECT id, a, b, price, n::text, c FROM mixed WHERE id <= 700;
SELECT count(*), bool_and(prediction = gbm_predict(m, t) AND prediction = gbm_predict(m, to_jsonb(t)) AND prediction = scores[key]) AS same
FROM drawn, format('SELECT id, a, b, price, c, %s FROM mixed WHERE id <= 700', CASE seed % 3 WHEN 2 THEN 'n::text' ELSE 'n' END) source,
     LATERAL (SELECT CASE seed % 3 WHEN 2 THEN ARRAY(SELECT gbm_predict(m, p) FROM probes p ORDER BY id)
                     ELSE ARRAY(SELECT gbm_predict(m, p) FROM mixed p ORDER BY id + 0) END AS scores OFFSET 0) s,
     gbm_predict_batch(m, source, 'id'),
     LATERAL (SELECT CASE seed % 3 WHEN 2 THEN (SELECT to_jsonb(p) FROM probes p WHERE id = key) ELSE (SELECT to_jsonb(p) FROM mixed p WHERE id = key) END) j (t);
