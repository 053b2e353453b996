\echo Use "CREATE EXTENSION pg_gbm" to load this file. \quit

-- Stored models

-- A role's OID that is dumped as its name. A name that no role has restores as nobody.
CREATE TYPE gbm_role;
CREATE FUNCTION gbm_role_in(pg_catalog.cstring) RETURNS @extschema@.gbm_role
    AS 'MODULE_PATHNAME' LANGUAGE c STABLE STRICT PARALLEL SAFE;
CREATE FUNCTION gbm_role_out(@extschema@.gbm_role) RETURNS pg_catalog.cstring
    AS 'MODULE_PATHNAME' LANGUAGE c STABLE STRICT PARALLEL SAFE;
CREATE TYPE gbm_role (INPUT = @extschema@.gbm_role_in, OUTPUT = @extschema@.gbm_role_out, LIKE = pg_catalog.oid);
CREATE CAST (@extschema@.gbm_role AS pg_catalog.oid) WITHOUT FUNCTION;
CREATE CAST (pg_catalog.oid AS @extschema@.gbm_role) WITHOUT FUNCTION;

-- src/pg/registry/registry.c reads the first five columns here, and the first three of gbm_versions, by position.
CREATE TABLE gbm_registry (
    name text COLLATE pg_catalog."C" PRIMARY KEY,
    owner @extschema@.gbm_role NOT NULL,
    live_version integer,
    is_public boolean NOT NULL DEFAULT false,
    users @extschema@.gbm_role[] NOT NULL DEFAULT '{}',
    last_version integer NOT NULL DEFAULT 0,
    kept_versions integer DEFAULT 10,
    schedule text,
    runner @extschema@.gbm_role
);

CREATE TABLE gbm_versions (
    name text COLLATE pg_catalog."C" REFERENCES @extschema@.gbm_registry ON DELETE CASCADE,
    version integer,
    model bytea NOT NULL,
    created_at timestamp with time zone NOT NULL DEFAULT pg_catalog.statement_timestamp(),
    outcome text NOT NULL,
    objective text NOT NULL,
    rows bigint NOT NULL,
    features integer NOT NULL,
    trees integer NOT NULL,
    metric text,
    score double precision,
    device text,
    read_seconds double precision,
    boost_seconds double precision,
    seconds double precision,
    source text,
    target text,
    options jsonb,
    -- What retraining needs: see src/pg/registry/origin.h and src/pg/training/row_set.h.
    query text,
    columns text[],
    settings text[],
    trusted @extschema@.gbm_role[],
    fitted_rows bytea,
    skill double precision,
    PRIMARY KEY (name, version)
);

-- These hardly compress, and trying takes longer than training.
ALTER TABLE @extschema@.gbm_versions ALTER model SET STORAGE EXTERNAL, ALTER fitted_rows SET STORAGE EXTERNAL;

CREATE TABLE gbm_run_log (
    run bigserial PRIMARY KEY,
    name text COLLATE pg_catalog."C" NOT NULL REFERENCES @extschema@.gbm_registry ON DELETE CASCADE,
    started_at timestamp with time zone NOT NULL,
    seconds double precision NOT NULL,
    outcome text NOT NULL,
    version integer,
    live_version integer,
    rows bigint,
    metric text,
    compared_rows bigint NOT NULL,
    score double precision,
    live_score double precision,
    detail text
);
CREATE INDEX ON @extschema@.gbm_run_log (name, run);

SELECT pg_catalog.pg_extension_config_dump('@extschema@.gbm_registry', '');
SELECT pg_catalog.pg_extension_config_dump('@extschema@.gbm_versions', '');
SELECT pg_catalog.pg_extension_config_dump('@extschema@.gbm_run_log', '');
SELECT pg_catalog.pg_extension_config_dump('@extschema@.gbm_run_log_run_seq', '');

CREATE VIEW gbm_usable WITH (security_barrier) AS
SELECT r.name, r.live_version, r.schedule, pg_catalog.pg_has_role(r.owner::pg_catalog.oid, 'USAGE') AS is_owned,
       (SELECT a.rolname FROM pg_catalog.pg_roles a WHERE a.oid OPERATOR(pg_catalog.=) r.owner::pg_catalog.oid) AS owner,
       ARRAY(SELECT a.rolname FROM pg_catalog.pg_roles a WHERE a.oid OPERATOR(pg_catalog.=) ANY (r.users::pg_catalog.oid[])
             UNION ALL SELECT 'public' WHERE r.is_public ORDER BY 1) AS granted_to
FROM @extschema@.gbm_registry r
WHERE pg_catalog.pg_has_role(r.owner::pg_catalog.oid, 'USAGE') OR r.is_public
   OR EXISTS (SELECT FROM pg_catalog.unnest(r.users::pg_catalog.oid[]) u WHERE pg_catalog.pg_has_role(u, 'USAGE'));

CREATE VIEW gbm_models WITH (security_barrier) AS
SELECT v.name, v.version, COALESCE(v.version OPERATOR(pg_catalog.=) r.live_version, false) AS live, r.owner,
       v.created_at, v.outcome, v.objective, v.rows, v.features, v.trees, v.metric, v.score, v.device,
       v.read_seconds, v.boost_seconds, v.seconds, pg_catalog.octet_length(v.model)::bigint AS size,
       v.source, v.target, v.options, r.schedule, r.granted_to
FROM @extschema@.gbm_usable r JOIN @extschema@.gbm_versions v ON v.name OPERATOR(pg_catalog.=) r.name;

-- An error can quote the owner's rows, so only the owner sees it.
CREATE VIEW gbm_runs WITH (security_barrier) AS
SELECT l.run, l.name, l.started_at, l.seconds, l.outcome, l.version, l.live_version, l.rows, l.metric, l.compared_rows,
       l.score, l.live_score,
       CASE WHEN l.outcome OPERATOR(pg_catalog.<>) 'failed' THEN l.detail END AS reason,
       CASE WHEN l.outcome OPERATOR(pg_catalog.=) 'failed' AND r.is_owned THEN l.detail END AS error
FROM @extschema@.gbm_usable r JOIN @extschema@.gbm_run_log l ON l.name OPERATOR(pg_catalog.=) r.name;

-- ALTER DEFAULT PRIVILEGES may have opened the tables to other roles as they were created.
DO $$
DECLARE
    entry record;
BEGIN
    FOR entry IN
        SELECT DISTINCT c.oid::pg_catalog.regclass AS relation, a.grantee
        FROM pg_catalog.pg_class c, pg_catalog.aclexplode(c.relacl) a
        WHERE c.oid OPERATOR(pg_catalog.=) ANY (
                  SELECT pg_catalog.unnest(extconfig) FROM pg_catalog.pg_extension
                  WHERE extname OPERATOR(pg_catalog.=) 'pg_gbm'
                  UNION SELECT '@extschema@.gbm_usable'::pg_catalog.regclass::pg_catalog.oid)
          AND a.grantee OPERATOR(pg_catalog.<>) c.relowner
    LOOP
        EXECUTE pg_catalog.format('REVOKE ALL ON %s FROM %s', entry.relation,
            CASE WHEN entry.grantee OPERATOR(pg_catalog.=) 0::pg_catalog.oid THEN 'PUBLIC'
                 ELSE entry.grantee::pg_catalog.regrole::pg_catalog.text END);
    END LOOP;
END
$$;
GRANT SELECT ON @extschema@.gbm_models, @extschema@.gbm_runs TO PUBLIC;

CREATE TYPE gbm_summary AS (
    name text,
    version integer,
    outcome text,
    objective text,
    rows bigint,
    features integer,
    trees integer,
    metric text,
    score double precision,
    device text,
    read_seconds double precision,
    boost_seconds double precision,
    seconds double precision
);

-- Training

CREATE FUNCTION gbm_fit(source text, target text, options jsonb DEFAULT '{}') RETURNS bytea
    AS 'MODULE_PATHNAME' LANGUAGE c;

CREATE FUNCTION gbm_train(name text, source text, target text, options jsonb DEFAULT '{}', promote boolean DEFAULT true)
    RETURNS @extschema@.gbm_summary AS 'MODULE_PATHNAME' LANGUAGE c;

CREATE FUNCTION gbm_tune(name text, source text, target text, options jsonb DEFAULT '{}', trials integer DEFAULT 30,
                         promote boolean DEFAULT true)
    RETURNS @extschema@.gbm_summary AS 'MODULE_PATHNAME' LANGUAGE c;

CREATE FUNCTION gbm_cv(source text, target text, options jsonb DEFAULT '{}', folds integer DEFAULT 5)
    RETURNS TABLE (metric text, mean double precision, stddev double precision) AS 'MODULE_PATHNAME' LANGUAGE c ROWS 5;

CREATE FUNCTION gbm_save(name text, model bytea, promote boolean DEFAULT true) RETURNS @extschema@.gbm_summary
    AS 'MODULE_PATHNAME' LANGUAGE c;

CREATE FUNCTION gbm_model(name text, version integer DEFAULT NULL) RETURNS bytea
    AS 'MODULE_PATHNAME' LANGUAGE c STABLE PARALLEL SAFE;

-- Looking after stored models

CREATE FUNCTION gbm_promote(name text, version integer) RETURNS void AS 'MODULE_PATHNAME' LANGUAGE c;
CREATE FUNCTION gbm_drop(name text) RETURNS void AS 'MODULE_PATHNAME' LANGUAGE c;
CREATE FUNCTION gbm_drop(name text, version integer) RETURNS void AS 'MODULE_PATHNAME' LANGUAGE c;
CREATE FUNCTION gbm_keep(name text, versions integer) RETURNS void AS 'MODULE_PATHNAME' LANGUAGE c;
CREATE FUNCTION gbm_grant(name text, role name) RETURNS void AS 'MODULE_PATHNAME' LANGUAGE c;
CREATE FUNCTION gbm_revoke(name text, role name) RETURNS void AS 'MODULE_PATHNAME' LANGUAGE c;
CREATE FUNCTION gbm_retrain(name text) RETURNS @extschema@.gbm_summary AS 'MODULE_PATHNAME' LANGUAGE c;
CREATE FUNCTION gbm_schedule(name text, schedule text) RETURNS void AS 'MODULE_PATHNAME' LANGUAGE c;
CREATE FUNCTION gbm_unschedule(name text) RETURNS void AS 'MODULE_PATHNAME' LANGUAGE c;

CREATE FUNCTION gbm_schedule_changed() RETURNS trigger AS 'MODULE_PATHNAME' LANGUAGE c;
CREATE CONSTRAINT TRIGGER schedule_changed AFTER UPDATE OF schedule ON @extschema@.gbm_registry
    DEFERRABLE INITIALLY DEFERRED FOR EACH ROW EXECUTE FUNCTION @extschema@.gbm_schedule_changed();

-- Devices and jobs

CREATE FUNCTION gbm_devices()
    RETURNS TABLE (device text, name text, memory_bytes bigint, used_bytes bigint, jobs integer)
    AS 'MODULE_PATHNAME' LANGUAGE c ROWS 2;

CREATE FUNCTION gbm_running_jobs()
    RETURNS TABLE (pid integer, name text, device text, phase text, rows bigint, round integer, rounds integer,
                   metric text, loss double precision, seconds double precision, seconds_left double precision)
    AS 'MODULE_PATHNAME' LANGUAGE c ROWS 2;
CREATE VIEW gbm_progress AS SELECT * FROM @extschema@.gbm_running_jobs();
GRANT SELECT ON @extschema@.gbm_progress TO PUBLIC;

-- Shards

-- A coordinator calls this. Its caller can steer the engine, so only an administrator's own GRANT may open it.
CREATE FUNCTION gbm_shard(bytea) RETURNS bytea AS 'MODULE_PATHNAME' LANGUAGE c STRICT;
REVOKE ALL ON FUNCTION @extschema@.gbm_shard FROM PUBLIC;
DO $$
DECLARE
    grantee text;
BEGIN
    FOR grantee IN
        SELECT a.grantee::pg_catalog.regrole FROM pg_catalog.pg_proc p, pg_catalog.aclexplode(p.proacl) a
        WHERE p.oid OPERATOR(pg_catalog.=) '@extschema@.gbm_shard'::pg_catalog.regproc::pg_catalog.oid
          AND a.grantee OPERATOR(pg_catalog.<>) p.proowner
    LOOP
        EXECUTE pg_catalog.format('REVOKE ALL ON FUNCTION @extschema@.gbm_shard FROM %s', grantee);
    END LOOP;
END
$$;

CREATE FUNCTION gbm_row(names text[], VARIADIC "any") RETURNS record
    AS 'MODULE_PATHNAME' LANGUAGE c IMMUTABLE PARALLEL SAFE;

-- Gives a call a cost by its model's size. Being called also loads the library before the first query runs.
CREATE FUNCTION gbm_support(internal) RETURNS internal AS 'MODULE_PATHNAME' LANGUAGE c STRICT;

-- Functions of a model. Each takes a stored model's name, or the model itself.
DO $$
DECLARE
    model record;
    signature record;
BEGIN
    FOR model IN VALUES ('text', 'STABLE'), ('bytea', 'IMMUTABLE') LOOP
        -- These read one input. The text form is JSON, for literals and untyped parameters.
        FOR signature IN
            SELECT f.*, i.* FROM (VALUES
                ('gbm_predict', '', 'double precision'),
                ('gbm_classify', '', 'text'),
                ('gbm_explain', '', 'TABLE (output text, feature text, value text, contribution double precision)'),
                ('gbm_inputs', '', 'double precision[]'),
                ('gbm_probabilities', '', 'jsonb'),
                ('gbm_outputs', ', raw boolean DEFAULT false', 'double precision[]')
            ) f (name, more, result), (VALUES ('anyelement'), ('text')) i (input)
        LOOP
            EXECUTE pg_catalog.format(
                'CREATE FUNCTION %s(model %s, input %s%s) RETURNS %s AS %L LANGUAGE c %s STRICT PARALLEL SAFE COST 500 '
                'SUPPORT @extschema@.gbm_support',
                signature.name, model.column1, signature.input, signature.more, signature.result, 'MODULE_PATHNAME',
                model.column2);
        END LOOP;

        -- These read only the model.
        FOR signature IN
            SELECT * FROM (VALUES
                ('gbm_info', 'jsonb'),
                ('gbm_importance', 'TABLE (feature text, gain double precision, cover double precision, splits bigint)'),
                ('gbm_trees', 'TABLE (tree integer, output text, weight double precision, node integer, depth integer,
                    feature text, threshold text, categories text[], left_child integer, right_child integer,
                    missing_child integer, value double precision, gain double precision, cover double precision)'),
                ('gbm_history', 'TABLE (round integer, metric text, training double precision, validation double precision, kept boolean)')
            ) f (name, result)
        LOOP
            EXECUTE pg_catalog.format('CREATE FUNCTION %s(model %s) RETURNS %s AS %L LANGUAGE c %s STRICT PARALLEL SAFE',
                signature.name, model.column1, signature.result, 'MODULE_PATHNAME', model.column2);
        END LOOP;

        EXECUTE pg_catalog.format('CREATE FUNCTION gbm_export(model %s, format text) RETURNS bytea AS %L LANGUAGE c %s STRICT',
            model.column1, 'MODULE_PATHNAME', model.column2);
        EXECUTE pg_catalog.format('CREATE FUNCTION gbm_import(content %s, options jsonb DEFAULT ''{}'') RETURNS bytea AS %L LANGUAGE c IMMUTABLE',
            model.column1, 'MODULE_PATHNAME');
        EXECUTE pg_catalog.format('CREATE FUNCTION gbm_report(model %s, source text DEFAULT NULL) RETURNS text AS %L LANGUAGE c',
            model.column1, 'MODULE_PATHNAME');

        -- These read a source.
        FOR signature IN
            SELECT * FROM (VALUES
                ('gbm_evaluate', '', 'metric text, value double precision'),
                ('gbm_drift', '', 'feature text, psi double precision, missing double precision,
                                   missing_change double precision, unseen double precision'),
                ('gbm_confusion', '', 'actual text, predicted text, rows bigint'),
                ('gbm_explain_batch', ', key_column text',
                 'key bigint, output text, base double precision, contributions double precision[]'),
                ('gbm_explain_batch', ', key_column text, key_type anyelement',
                 'key anyelement, output text, base double precision, contributions double precision[]'),
                ('gbm_predict_batch', ', key_column text',
                 'key bigint, prediction double precision, label text, outputs double precision[]'),
                ('gbm_predict_batch', ', key_column text, key_type anyelement',
                 'key anyelement, prediction double precision, label text, outputs double precision[]')
            ) f (name, more, result)
        LOOP
            EXECUTE pg_catalog.format('CREATE FUNCTION %s(model %s, source text%s) RETURNS TABLE (%s) AS %L LANGUAGE c '
                'SUPPORT @extschema@.gbm_support',
                signature.name, model.column1, signature.more, signature.result, 'MODULE_PATHNAME');
        END LOOP;
    END LOOP;
END
$$;
