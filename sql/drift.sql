-- In training, x is 0 to 9 and c is a or b, evenly, and the key k is in half the rows.
CREATE VIEW steady AS
SELECT i, i % 10 AS x, (ARRAY['a', 'b'])[1 + i / 10 % 2] AS c, CASE WHEN i / 20 % 2 = 0 THEN '{"k": 1}' ELSE '{}' END::jsonb AS j, i % 10 + i / 20 % 2 * 9 AS y
FROM generate_series(0, 3999) i;
SELECT gbm_fit('steady', 'y', '{"n_estimators": 2, "exclude": ["i"]}') AS m \gset
SELECT * FROM gbm_drift(:'m'::bytea, 'steady');

-- A fifth of x becomes NULL, a quarter of c unseen, and k three times as common as its absence.
SELECT feature, round(psi::numeric, 6) AS psi, missing, missing_change, unseen
FROM gbm_drift(:'m'::bytea, $$SELECT CASE WHEN i / 10 % 5 > 0 THEN x END AS x, CASE WHEN i / 20 % 4 > 0 THEN c ELSE 'z' END AS c,
                                     CASE WHEN i % 4 > 0 THEN '{"k": 1}' ELSE '{}' END::jsonb AS j FROM steady$$);
SELECT round((0.2 - 0.0001) * ln(0.2 / 0.0001) + 10 * (0.08 - 0.1) * ln(0.08 / 0.1), 6) AS x,
       round((0.25 - 0.0001) * ln(0.25 / 0.0001) + 2 * (0.375 - 0.5) * ln(0.375 / 0.5), 6) AS c,
       round(0.25 * ln(1.5) - 0.25 * ln(0.5), 6) AS k;
SELECT count(*) FROM gbm_drift(:'m'::bytea, 'SELECT * FROM steady WHERE false');
CALL refuse(format($$SELECT gbm_drift(%L::bytea, 'SELECT x FROM steady')$$, :'m'));

SELECT gbm_fit('mixed', 'y', '{"n_estimators": 2, "verbosity": 0}') AS m \gset
CREATE TABLE drifted AS SELECT * FROM gbm_drift(:'m'::bytea, 'SELECT * FROM mixed WHERE a > 0.3');
SELECT feature FROM drifted WHERE psi > 0.01;
SET parallel_setup_cost = 0;
SET min_parallel_table_scan_size = 0;
SELECT count(*) AS differing_in_parallel FROM (TABLE drifted EXCEPT SELECT * FROM gbm_drift(:'m'::bytea, 'SELECT * FROM mixed WHERE a > 0.3')) d;
