CREATE ROLE regress_gbm_ann;
CREATE ROLE regress_gbm_bob;
CREATE ROLE regress_gbm_team ROLE regress_gbm_bob;
CREATE FUNCTION save_constants(model text, first int, last int) RETURNS int LANGUAGE sql SET client_min_messages = error
RETURN (SELECT max((gbm_save(model, gbm_fit(format('SELECT 1 AS x, %s AS y', i), 'y', exact()))).version) FROM generate_series(first, last) i);
CREATE VIEW kept WITH (security_invoker) AS
SELECT array_agg(version ORDER BY version) AS versions, max(version) FILTER (WHERE live) AS live, gbm_predict('counted', '{"x": 1}') AS score
FROM gbm_models WHERE name = 'counted';
GRANT SELECT ON kept TO PUBLIC;

-- Version N scores N. The latest ten stay, and the live one.
SET ROLE regress_gbm_ann;
SELECT save_constants('counted', 1, 12);
TABLE kept;
SELECT gbm_promote('counted', 4), gbm_drop('counted', 11);
TABLE kept;
SELECT gbm_keep('counted', 2);
TABLE kept;
BEGIN;
SELECT gbm_promote('counted', 12);
TABLE kept;
ROLLBACK;
TABLE kept;
CALL refuse($$SELECT gbm_promote('counted', 11)$$);
CALL refuse($$SELECT gbm_drop('counted', 4)$$);
CALL refuse($$SELECT gbm_drop('counted', NULL)$$);
CALL refuse($$SELECT gbm_drop('counted', 99)$$);
CALL refuse($$SELECT gbm_keep('counted', 0)$$);
CALL refuse($$SELECT gbm_grant('counted', 'regress_gbm_nobody')$$);
CALL refuse($$SELECT gbm_retrain('counted'), gbm_schedule('counted', '0 3 * * *')$$);

-- To a role without a grant, every function answers as if the model did not exist.
CREATE TEMP TABLE calls (call) AS VALUES
    ($$gbm_model(%L)$$), ($$gbm_model(%L, 4)$$), ($$gbm_predict(%L, '{"x": 1}')$$), ($$gbm_explain(%L, '{"x": 1}')$$), ($$gbm_info(%L)$$),
    ($$gbm_trees(%L)$$), ($$gbm_importance(%L)$$), ($$gbm_history(%L)$$), ($$gbm_evaluate(%L, 'SELECT 1 AS x, 1 AS y')$$),
    ($$gbm_drift(%L, 'SELECT 1 AS x')$$), ($$gbm_predict_batch(%L, 'SELECT 1 AS x', 'x')$$),
    ($$gbm_fit('SELECT 1 AS x, i AS y FROM generate_series(1, 2) i', 'y', jsonb_build_object('init_model', %L))$$),
    ($$gbm_promote(%L, 4)$$), ($$gbm_drop(%L)$$), ($$gbm_drop(%L, 10)$$), ($$gbm_keep(%L, 1)$$), ($$gbm_grant(%L, 'public')$$),
    ($$gbm_revoke(%L, 'public')$$), ($$gbm_retrain(%L)$$), ($$gbm_schedule(%L, '0 3 * * *')$$), ($$gbm_unschedule(%L)$$);
GRANT SELECT ON calls TO PUBLIC;
CREATE FUNCTION pg_temp.answer(call text, model text) RETURNS text LANGUAGE plpgsql SET client_min_messages = error AS $$
BEGIN
    EXECUTE 'SELECT FROM ' || format(call, model);
    RETURN 'works';
EXCEPTION WHEN OTHERS THEN
    RETURN SQLSTATE || ' ' || replace(SQLERRM, model, 'M');
END
$$;
SET ROLE regress_gbm_bob;
SELECT pg_temp.answer(call, 'counted'), pg_temp.answer(call, 'absent'), count(*) FROM calls GROUP BY 1, 2;
CREATE FUNCTION pg_temp.spy(text) RETURNS boolean LANGUAGE plpgsql COST 0.0001 AS $$ BEGIN RAISE INFO 'saw %', $1; RETURN true; END $$;
SELECT count(*) FROM gbm_models WHERE pg_temp.spy(name);
CALL refuse('TABLE gbm_usable');
CALL refuse('TABLE gbm_run_log');

-- A grant, here through a group, allows use and no change. It covers later versions.
SET ROLE regress_gbm_ann;
SELECT gbm_grant('counted', 'regress_gbm_team'), save_constants('counted', 13, 13);
SET ROLE regress_gbm_bob;
TABLE kept;
SELECT pg_temp.answer(call, 'counted'), string_agg(split_part(call, '(', 1), ' ') FROM calls WHERE call !~ ', 4.$' GROUP BY 1 ORDER BY 1;
SET ROLE regress_gbm_ann;
SELECT gbm_revoke('counted', 'regress_gbm_team');
SET ROLE regress_gbm_bob;
CALL refuse('TABLE kept');
SET ROLE regress_gbm_ann;
SELECT gbm_grant('counted', 'public');
SET ROLE regress_gbm_bob;
SELECT DISTINCT owner, granted_to, gbm_predict(name, '{"x": 1}') FROM gbm_models;

-- A dropped name starts afresh, with no grant and nothing remembered.
SET ROLE regress_gbm_ann;
SELECT gbm_drop('counted'), save_constants('counted', 7, 7);
TABLE kept;
SET ROLE regress_gbm_bob;
SELECT count(*) FROM gbm_models;

-- The administrator says who may use a GPU.
CALL refuse($$SET gbm.gpu_role = ''$$);
RESET ROLE;
SET gbm.gpu_role = regress_gbm_ann;
SET ROLE regress_gbm_bob;
CALL refuse($$SELECT gbm_fit('SELECT 1 AS x, 1 AS y', 'y', '{"device": "cuda"}')$$);
SELECT device FROM gbm_devices();
RESET ROLE;
SELECT gbm_drop('counted');
DROP OWNED BY regress_gbm_ann, regress_gbm_bob;
DROP ROLE regress_gbm_ann, regress_gbm_bob, regress_gbm_team;
