-- Keys are left out by default, through views and queries too.
CREATE SCHEMA "My Schema";
CREATE TABLE "My Schema"."1-a.b" (
    code int PRIMARY KEY, counter serial, ident int GENERATED ALWAYS AS IDENTITY, gone int,
    "size, cm" int, "a""b" text, "größe" real, "Y" float8);
INSERT INTO "My Schema"."1-a.b" (code, "size, cm", "a""b", "größe", "Y")
SELECT i, i % 2, 'v' || i % 3, i % 5, i % 2 + i % 3 * 2 + i % 5 * 6 FROM generate_series(1, 90) i;
ALTER TABLE "My Schema"."1-a.b" DROP gone;
SELECT gbm_fit('"My Schema"."1-a.b"', 'Y', exact()) AS m \gset
SELECT gbm_info(:'m'::bytea) -> 'features' AS features, bool_and(near(gbm_predict(:'m'::bytea, t), "Y")) AS by_row,
       (SELECT sum(prediction)::real FROM gbm_predict_batch(:'m'::bytea, '"My Schema"."1-a.b"', 'code')) = sum("Y") AS in_batch
FROM "My Schema"."1-a.b" t;
SELECT convert_from(gbm_export(:'m'::bytea, 'xgboost'), 'UTF8')::jsonb #> '{learner, feature_names}' AS for_xgboost;
SELECT bool_and(near(gbm_predict(m, t), "Y")) AS through_lightgbm
FROM gbm_import(gbm_export(:'m'::bytea, 'lightgbm'), jsonb_build_object('features', gbm_info(:'m'::bytea) -> 'features')) m, "My Schema"."1-a.b" t;

CREATE VIEW renamed AS SELECT id AS number, a, y FROM mixed;
CREATE MATERIALIZED VIEW frozen AS TABLE renamed;
SELECT source, gbm_info(gbm_fit(source, 'y', exact('{"verbosity": 0}'))) -> 'features' AS features
FROM unnest(ARRAY['renamed', 'frozen', 'WITH w AS (TABLE renamed) SELECT * FROM (TABLE w) s',
                  'SELECT id, a, y FROM mixed JOIN (SELECT id FROM mixed) s USING (id)',
                  'SELECT id, a, y FROM mixed GROUP BY id', 'SELECT id % 7 AS id, y FROM mixed']) source;

SELECT options, gbm_info(gbm_fit('mixed', 'y', exact(options || '{"verbosity": 0}'))) -> 'features' AS features
FROM unnest(ARRAY['{}', '{"features": ["c", "id"]}', '{"exclude": ["a", "b", "y"], "weight": "w"}']::jsonb[]) options;

CREATE TABLE derived (x int, twice int GENERATED ALWAYS AS (x * 2) STORED, y int);
INSERT INTO derived (x, y) VALUES (1, 2), (2, 3);
SELECT gbm_info(gbm_fit('derived', 'y', exact())) -> 'features' AS features;

CALL refuse($$SELECT gbm_fit('"My Schema"."1-a.b"', 'y')$$);
CALL refuse($$SELECT gbm_fit('mixed', 'y', '{"features": ["a", "nothing"]}')$$);
CALL refuse($$SELECT gbm_fit('mixed', 'y', '{"features": ["a", "y"]}')$$);
CALL refuse($$SELECT gbm_fit('mixed', 'y', '{"features": ["a"], "exclude": ["a"]}')$$);
CALL refuse($$SELECT gbm_fit('mixed', 'y', '{"features": ["a"], "categorical": ["n"]}')$$);
CALL refuse($$SELECT gbm_fit('SELECT ARRAY[n] AS v, y FROM mixed', 'y', '{"categorical": ["v"]}')$$);
CALL refuse($$SELECT gbm_fit('SELECT a, b AS a, y FROM mixed', 'y')$$);
CALL refuse($$SELECT gbm_fit('SELECT y FROM mixed', 'y')$$);
