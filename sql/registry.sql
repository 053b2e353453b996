CREATE FUNCTION constant(value int) RETURNS bytea LANGUAGE sql SET client_min_messages = error
RETURN gbm_fit(format('SELECT 1 AS x, %s AS y', value), 'y', exact());
CREATE ROLE regress_gbm_ann;
CREATE ROLE regress_gbm_bob;
CREATE ROLE regress_gbm_team ROLE regress_gbm_bob;

SET ROLE regress_gbm_ann;
SELECT name, version, outcome, objective, rows, features, trees, device ~ '^(cpu|cuda:0)$' AS has_device,
       read_seconds > 0 AND boost_seconds > 0 AND near(seconds, read_seconds + boost_seconds) AS timed
FROM gbm_train('anns', 'SELECT i AS x, i * 2 AS y FROM generate_series(1, 2) i', 'y', exact());
SELECT * FROM gbm_save('anns', constant(20), promote => false);
SELECT version, outcome FROM gbm_save('anns', constant(30));
SELECT name, version, live, owner, size = length(gbm_model(name, version)) AS size FROM gbm_models ORDER BY 1, 2;
SELECT gbm_predict('anns', '{"x": 1}') AS live, gbm_predict(gbm_model('anns', 2), '{"x": 1}') AS second;
SELECT version FROM gbm_save('draft', constant(1), false);
CALL refuse($$SELECT gbm_model('draft')$$);
CALL refuse($$SELECT gbm_model('anns', 9)$$);
CALL refuse($$SELECT gbm_save('', constant(1))$$);
CALL refuse($$SELECT gbm_save('junk', 'junk')$$);

-- A rollback leaves the old version, also for statements and functions that remember the new one.
PREPARE score AS SELECT gbm_predict('anns', '{"x": 1}');
BEGIN;
SELECT version FROM gbm_save('anns', constant(40));
EXECUTE score;
ROLLBACK;
EXECUTE score;
DO $$
BEGIN
    FOR step IN 1..3 LOOP
        BEGIN
            IF step = 2 THEN
                PERFORM gbm_save('anns', constant(50));
            END IF;
            RAISE INFO '%', gbm_predict('anns', '{"x": 1}');
            RAISE division_by_zero;
        EXCEPTION WHEN division_by_zero THEN
        END;
    END LOOP;
END
$$;
BEGIN READ ONLY;
SELECT length(constant(1)) > 0 AS fits;
CALL refuse($$SELECT gbm_train('anns', 'mixed', 'y')$$);
COMMIT;

-- Another role sees nothing, and can change nothing.
SET ROLE regress_gbm_bob;
SELECT count(*) FROM gbm_models;
EXECUTE score;
CALL refuse($$SELECT gbm_model('anns', 1)$$);
CALL refuse($$SELECT gbm_save('anns', constant(1))$$);
CALL refuse($$TABLE gbm_versions$$);
CALL refuse($$UPDATE gbm_registry SET live_version = 1$$);

-- A role's members share its models for as long as they are members.
SET ROLE regress_gbm_team;
SELECT version FROM gbm_save('teams', constant(5));
SET ROLE regress_gbm_bob;
SELECT version, gbm_predict('teams', '{"x": 1}') AS old FROM gbm_save('teams', constant(6));
RESET ROLE;
REVOKE regress_gbm_team FROM regress_gbm_bob;
SET ROLE regress_gbm_bob;
CALL refuse($$SELECT gbm_predict('teams', '{"x": 1}')$$);
RESET ROLE;

-- A dropped role's models belong to nobody, not to a later role of that name.
DROP ROLE regress_gbm_ann;
CREATE ROLE regress_gbm_ann;
SELECT DISTINCT name, owner FROM gbm_models WHERE name = 'anns';
SET ROLE regress_gbm_ann;
SELECT count(*) FROM gbm_models;
RESET ROLE;
DROP ROLE regress_gbm_ann, regress_gbm_bob, regress_gbm_team;
