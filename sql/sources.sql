-- Every kind of source gives the same model for the same rows.
CREATE TABLE plain AS SELECT a, c, y FROM mixed;
CREATE VIEW viewed AS TABLE plain;
CREATE MATERIALIZED VIEW materialized AS TABLE plain;
CREATE TEMP TABLE temporary_rows AS TABLE plain;
CREATE TABLE parted (LIKE plain) PARTITION BY HASH (c);
CREATE TABLE part0 PARTITION OF parted FOR VALUES WITH (MODULUS 2, REMAINDER 0);
CREATE TABLE part1 (y float8, c text, a real);
ALTER TABLE parted ATTACH PARTITION part1 FOR VALUES WITH (MODULUS 2, REMAINDER 1);
INSERT INTO parted TABLE plain;
CREATE EXTENSION file_fdw;
CREATE SERVER files FOREIGN DATA WRAPPER file_fdw;
SELECT current_setting('data_directory') || '/pg_stat_tmp/pg_gbm_rows.csv' AS path \gset
COPY plain TO :'path' CSV;
CREATE FOREIGN TABLE foreign_rows (a real, c text, y float8) SERVER files OPTIONS (filename :'path', format 'csv');

SELECT gbm_fit('plain', 'y', exact()) AS m \gset
CREATE VIEW verdicts AS
SELECT source, gbm_fit(source, 'y', exact()) = :'m' AS same
FROM unnest(ARRAY['viewed', ' public . MATERIALIZED ', 'temporary_rows', 'parted', 'foreign_rows', 'TABLE plain;',
                  'SELECT * FROM plain ORDER BY y DESC -- a comment', '(TABLE part0) UNION ALL (SELECT a, c, y FROM part1)',
                  'SELECT p.* FROM plain p JOIN mixed m USING (y)']) source;
TABLE verdicts;
SET parallel_setup_cost = 0;
SET min_parallel_table_scan_size = 0;
SELECT bool_and(same) AS in_parallel FROM verdicts;
RESET parallel_setup_cost;
RESET min_parallel_table_scan_size;

-- A source may train and score for itself.
SELECT gbm_info(gbm_fit($$SELECT prediction, y FROM mixed JOIN gbm_predict_batch(gbm_fit('plain', 'y', exact()), 'mixed', 'id') ON key = id$$,
                        'y', exact())) -> 'rows' AS nested;

-- It runs once, as the caller, under row security.
CREATE ROLE regress_gbm_reader;
GRANT SELECT (a, y) ON plain TO regress_gbm_reader;
ALTER TABLE plain ENABLE ROW LEVEL SECURITY;
CREATE POLICY few ON plain USING (a < 0.5);
SELECT count(*) AS visible FROM plain WHERE a < 0.5 \gset
SET ROLE regress_gbm_reader;
SELECT (gbm_info(gbm_fit('plain', 'y', exact('{"exclude": ["c"]}'))) -> 'rows')::int = :visible AS sees_only_its_rows;
CALL refuse($$SELECT gbm_fit('plain', 'y')$$);
RESET ROLE;
DROP OWNED BY regress_gbm_reader;
DROP ROLE regress_gbm_reader;
CREATE TEMP SEQUENCE reads;
SELECT length(gbm_fit($$SELECT nextval('reads') AS x, y FROM plain$$, 'y', exact())) > 0 AS trained, currval('reads');

-- Nothing that writes is run.
CREATE FUNCTION vandalize() RETURNS int LANGUAGE sql AS 'DELETE FROM plain RETURNING 1';
CALL refuse($$SELECT gbm_fit('TABLE plain; DELETE FROM plain', 'y')$$);
CALL refuse($$SELECT gbm_fit('DELETE FROM plain RETURNING *', 'y')$$);
CALL refuse($$SELECT gbm_fit('WITH d AS (DELETE FROM plain RETURNING *) TABLE d', 'y')$$);
CALL refuse($$SELECT gbm_fit('SELECT * INTO copied FROM plain', 'y')$$);
CALL refuse($$SELECT gbm_fit('SELECT * FROM plain FOR UPDATE', 'y')$$);
CALL refuse($$SELECT gbm_fit('SELECT vandalize(), y FROM mixed', 'y')$$);
CALL refuse($$SELECT gbm_fit('TABLE plain) s, (TABLE plain', 'y')$$);
CALL refuse($$SELECT gbm_fit('no_such_table', 'y')$$);
CALL refuse($$SELECT gbm_fit('', 'y')$$);
SELECT count(*) FROM plain;
