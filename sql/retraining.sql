SET client_min_messages = warning;
CREATE ROLE regress_gbm_ann;
CREATE ROLE regress_gbm_bob;
CREATE SCHEMA anns AUTHORIZATION regress_gbm_ann;
CREATE SCHEMA commons;
GRANT ALL ON SCHEMA commons TO PUBLIC;
SET search_path = commons, anns, public;
SET ROLE regress_gbm_ann;
CREATE FUNCTION anns.made_rows(first int, last int) RETURNS TABLE (id int, a float8, b float8, tag text, y float8) LANGUAGE sql
AS 'SELECT i, public.noise(i, 1), public.noise(i, 2), md5(i::text), sin(9 * public.noise(i, 1)) * public.noise(i, 2) + public.noise(i, 3) / 9
    FROM generate_series(first, last) i';
CREATE TABLE anns.facts (id int PRIMARY KEY, a float8, b float8, tag text, y float8);
INSERT INTO facts SELECT * FROM made_rows(1, 300);
SELECT version, features FROM gbm_train('fresh', 'facts', 'y');
CREATE VIEW anns.last_run AS
SELECT outcome, version, live_version, rows, compared_rows > 0 AS compared, score < live_score AS better,
       regexp_replace(reason, '-?[0-9][-0-9.e]*', 'N', 'g') AS reason, error
FROM gbm_runs ORDER BY run DESC LIMIT 1;

-- Neither another order nor a new column is a change.
ALTER TABLE facts ADD score float8;
UPDATE facts SET score = y WHERE id % 2 = 0;
SELECT version, outcome FROM gbm_retrain('fresh');

-- About a quarter of the new rows are compared, and what goes live is fitted to them all.
INSERT INTO facts SELECT * FROM made_rows(301, 4300);
SELECT version, outcome, rows, features FROM gbm_retrain('fresh');
TABLE last_run;
SELECT compared_rows BETWEEN 900 AND 1100 AS a_quarter FROM gbm_runs WHERE version = 2;
SELECT gbm_model('fresh') = gbm_fit('facts', 'y', '{"exclude": ["score"]}') AS as_if_trained;

-- A few more rows are no reason to reject, though the live model has seen nearly all.
INSERT INTO facts SELECT * FROM made_rows(4301, 4500);
SELECT version, outcome FROM gbm_retrain('fresh');

-- Shuffled labels, with and without a validation score to go by.
SELECT version FROM gbm_train('told', 'SELECT a, b, y > 0 AS y FROM facts', 'y', '{"n_estimators": 30}');
BEGIN;
UPDATE facts f SET y = (SELECT y FROM facts g WHERE g.id = 1 + f.id * 1237 % 4500);
SELECT version, outcome FROM gbm_retrain('told');
SELECT version, outcome FROM gbm_retrain('fresh');
TABLE last_run;
SELECT version, outcome FROM gbm_retrain('fresh');
SELECT name, version FROM gbm_models WHERE live ORDER BY 1;
ROLLBACK;

-- A real change of the relation goes live. A candidate from far fewer rows is worse, and does not.
BEGIN;
UPDATE facts SET y = -y;
SELECT outcome FROM gbm_retrain('fresh');
ROLLBACK;
BEGIN;
DELETE FROM facts WHERE id > 40;
INSERT INTO facts SELECT * FROM made_rows(5001, 5200);
SELECT outcome FROM gbm_retrain('fresh');
TABLE last_run;
ROLLBACK;

-- Classes that one model lacks, and ranking groups, which are withheld whole.
SELECT version FROM gbm_train('kinds', 'SELECT a, b, CASE WHEN id > 5900 THEN 9 ELSE floor(a * 3) END::text AS y FROM facts', 'y', '{"n_estimators": 5}');
SELECT version FROM gbm_train('ranked', 'SELECT a, b, id / 10 AS q, floor(2 * y + 2) AS y FROM facts', 'y', '{"n_estimators": 20, "group": "q"}');
INSERT INTO facts SELECT * FROM made_rows(5000, 5999);
SELECT name, outcome FROM unnest('{kinds, ranked}'::text[]) model, gbm_retrain(model);
SELECT compared_rows > 0 AND compared_rows % 10 = 0 AS whole_groups FROM gbm_runs WHERE name = 'ranked';

-- Names keep their meaning, whatever the caller's path and whatever has been created since.
SET ROLE regress_gbm_bob;
CREATE VIEW commons.facts AS SELECT 1 / 0 AS y;
RESET ROLE;
SELECT outcome FROM gbm_retrain('told');
DROP VIEW commons.facts;

-- A failure is recorded and returned. A name that has passed to another role is not read.
SET ROLE regress_gbm_ann;
CREATE TABLE commons.shared AS SELECT a, y FROM facts;
SELECT version FROM gbm_train('moved', 'shared', 'y', '{"n_estimators": 2}');
SELECT gbm_grant('moved', 'regress_gbm_bob');
ALTER TABLE shared RENAME TO elsewhere;
SELECT * FROM gbm_retrain('moved');
TABLE last_run;
SET ROLE regress_gbm_bob;
SELECT name, outcome, error FROM gbm_runs;
CREATE VIEW commons.shared AS SELECT 1::float8 AS a, 2::float8 AS y;
GRANT SELECT ON shared TO PUBLIC;
SET ROLE regress_gbm_ann;
SELECT outcome FROM gbm_retrain('moved');

-- Called by a superuser, it still has only the owner's rights and sees only the owner's rows.
RESET ROLE;
CREATE TABLE commons.guarded AS SELECT id, a, CASE WHEN id <= 200 THEN y ELSE 1e9 END AS y FROM facts;
ALTER TABLE guarded ENABLE ROW LEVEL SECURITY;
CREATE POLICY few ON guarded USING (id <= 200);
GRANT SELECT ON guarded TO regress_gbm_ann;
CREATE FUNCTION anns.meddle() RETURNS float8 LANGUAGE plpgsql AS $$
BEGIN
    PERFORM set_config('application_name', 'meddled', false);
    RETURN length(current_user);
END
$$;
SET ROLE regress_gbm_ann;
SELECT rows FROM gbm_train('guarded', 'SELECT a, y FROM guarded', 'y', '{"n_estimators": 2}');
SELECT rows FROM gbm_train('meddling', 'SELECT a, a + meddle() AS y FROM guarded', 'y', '{"n_estimators": 2}');
RESET ROLE;
SET application_name = 'own';
SET row_security = off;
SELECT name, outcome, rows FROM unnest('{guarded, meddling}'::text[]) model, gbm_retrain(model);
SHOW application_name;
REVOKE SELECT ON guarded FROM regress_gbm_ann;
SELECT outcome FROM gbm_retrain('guarded');

CREATE TEMP TABLE fleeting AS SELECT a, y FROM facts;
SELECT version FROM gbm_train('fleeting', 'fleeting', 'y', '{"n_estimators": 2}');
CALL refuse($$SELECT gbm_schedule('fleeting', '0 3 * * *')$$);
CALL refuse($$SELECT gbm_schedule('fresh', '0 3 * * *')$$);
DROP SCHEMA anns, commons CASCADE;
DROP ROLE regress_gbm_ann, regress_gbm_bob;
SELECT outcome FROM gbm_retrain('fresh');
SELECT count(gbm_drop(name)) FROM unnest('{fresh, told, kinds, ranked, moved, guarded, meddling, fleeting}'::text[]) name;
