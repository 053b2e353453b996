-- Shapley values by their definition: every subset of the features, with the trees read from gbm_trees.
CREATE VIEW explained AS SELECT id, a, b, n, c, y FROM mixed WHERE id <= 400;
SELECT trees FROM gbm_train('explained', 'explained', 'y', '{"n_estimators": 3, "max_depth": 5, "booster": "dart", "rate_drop": 0.5, "verbosity": 0}');
CREATE TABLE nodes AS SELECT * FROM gbm_trees('explained');
CREATE FUNCTION expected_margin(input jsonb, known text[]) RETURNS float8 LANGUAGE sql AS $$
    WITH RECURSIVE reach AS (
        SELECT tree, node, 1::float8 AS share FROM nodes WHERE node = 0
        UNION ALL
        SELECT p.tree, c.node, share * CASE WHEN p.feature <> ALL (known) THEN c.cover / p.cover ELSE (c.node = CASE
                   WHEN input ->> p.feature IS NULL THEN p.missing_child
                   WHEN p.categories IS NOT NULL THEN CASE WHEN input ->> p.feature = ANY (p.categories) THEN p.right_child ELSE p.left_child END
                   WHEN (input ->> p.feature)::float8 < p.threshold::float8 THEN p.left_child ELSE p.right_child END)::int END
        FROM reach JOIN nodes p USING (tree, node) JOIN nodes c ON c.tree = p.tree AND c.node IN (p.left_child, p.right_child))
    SELECT sum(share * value * weight) FROM reach JOIN nodes USING (tree, node)
$$;
WITH features AS (SELECT * FROM unnest('{a, b, n, c}'::text[]) WITH ORDINALITY f (feature, bit)),
subsets AS (SELECT ARRAY(SELECT feature FROM features WHERE mask >> bit::int - 1 & 1 = 1) AS known FROM generate_series(0, 15) mask),
shapley AS (
    SELECT id, feature, sum((expected_margin(to_jsonb(t), known || feature) - expected_margin(to_jsonb(t), known))
                            * factorial(cardinality(known)) * factorial(3 - cardinality(known)) / 24) AS wanted
    FROM explained t, features, subsets WHERE id <= 8 AND feature <> ALL (known) GROUP BY 1, 2)
SELECT count(*), bool_and(near(contribution, wanted, 1e-12)) AS exact, bool_and(value IS NOT DISTINCT FROM to_jsonb(t) ->> feature) AS values
FROM shapley JOIN explained t USING (id), LATERAL (SELECT contribution, value FROM gbm_explain('explained', t) e WHERE e.feature = shapley.feature) e;

SELECT bool_and(near(i.gain, n.gain) AND near(i.cover, n.cover) AND i.splits = n.splits) AS importance, count(*)
FROM gbm_importance('explained') i JOIN (SELECT feature, sum(gain) AS gain, sum(cover) AS cover, count(*) AS splits FROM nodes GROUP BY 1) n USING (feature);

-- On large models the base and the contributions add up to the margin, and a batch gives the very same numbers.
CREATE TABLE broad AS
SELECT id, c, w, ARRAY(SELECT noise(id, f)::real FROM generate_series(20, 59) f) AS v, jsonb_build_object('k' || n % 9, price) AS j, y FROM mixed WHERE id <= 1500;
SELECT name, bool_and(near(base + (SELECT sum(x) FROM unnest(contributions) x), margins[array_position(outputs, output)], 1e-9)) AS adds_up,
       bool_and(base || contributions = ARRAY(SELECT contribution FROM gbm_explain(m, t) e WHERE e.output = b.output)) AS same_alone
FROM (VALUES ('deep', 'y', '{"max_depth": 30, "min_child_weight": 0, "exclude": ["w"]}'), ('poisson', 'abs(y)::int', '{"exposure": "w"}'),
             ('classes', '(y / 2)::int::text', '{}'), ('quantiles', 'y', '{"quantile_alpha": [0.2, 0.7], "offset": "w"}')) v (name, target, options),
     gbm_fit(format('SELECT c, w, v, j, %s AS y FROM broad', target), 'y', options::jsonb || '{"n_estimators": 6}') m,
     LATERAL (SELECT ARRAY(SELECT jsonb_array_elements_text(gbm_info(m) -> 'outputs')) AS outputs) o,
     gbm_explain_batch(m, 'SELECT * FROM broad WHERE id <= 40', 'id') b JOIN broad t ON id = key, gbm_outputs(m, t, true) margins
GROUP BY name ORDER BY name;

-- Names and values are the user's own.
SELECT gbm_fit($$SELECT i % 2 AS "size, cm", 'v' || i % 3 AS "a""b", date '2020-01-01' + i % 2 AS "größe", ARRAY[0.5, i % 2] AS v,
                        ARRAY['t' || i % 5] AS tags, 2 AS e, i % 3 + (i % 5 = 0)::int AS y FROM generate_series(1, 60) i$$, 'y', exact('{"exposure": "e"}')) AS m \gset
SELECT output, feature, value, contribution <> 0 AS matters
FROM gbm_explain(:'m'::bytea, '{"size, cm": 1.50, "a\"b": "new", "größe": "2020-01-02", "v": [0.25, null], "tags": ["t0"], "e": 3}');
SELECT node, depth, feature, threshold, left_child, missing_child, value::real, gain::real, cover
FROM gbm_trees(gbm_fit($$SELECT date '2020-01-01' + i * 2 AS day, i / 3 * 8 AS y FROM generate_series(0, 3) i$$, 'y', exact()));
