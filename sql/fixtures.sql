-- What each release stored opens whole, and scores as it did. t/fixtures holds pg_dump's data for its tables.
\set ECHO none
\i t/fixtures/0.1.0.sql
\set ECHO all
SELECT name, count(*) AS inputs, bool_and(gbm_outputs(name, input) = outputs) AS same_scores,
       bool_and(ARRAY(SELECT contribution FROM gbm_explain(name, input)) = contributions) AS same_explanations
FROM fixture_scores GROUP BY 1 ORDER BY 1;
SELECT name, version, live, source IS NOT NULL AS has_recipe, gbm_info(name) -> 'format_version' AS format,
       jsonb_array_length(gbm_info(name) -> 'derived') > 0 AS derives
FROM gbm_models WHERE name LIKE 'fixture%' ORDER BY 1;
SELECT count(gbm_drop(name)) FROM gbm_models WHERE name LIKE 'fixture%';
DROP TABLE fixture_scores;
