SELECT $$SELECT * FROM (VALUES ('a', 1), (NULL, 2), ('', 3), ('NULL', 4)) v (c, y)$$ AS source \gset
SELECT fit_error(:'source') AS four_distinct_scores;
SELECT worst_error(gbm_fit(:'source', 'y', exact()), $$SELECT 'never seen' AS c, 2 AS y$$) AS unseen_is_missing;

-- One split takes any set of categories, at each width of bin.
SELECT levels, fit_error(format($$SELECT 'v' || i %% %1$s AS c, (noise(i %% %1$s, 1) > 0.5)::int * 10 AS y
                                  FROM generate_series(1, %1$s * 3) i$$, levels), '{"max_depth": 1}')
FROM unnest('{5, 255, 256, 257, 9000, 70000}'::int[]) levels;

-- Categories with different effects go at most max_cat_threshold at a time.
SELECT min(count) AS smaller_side
FROM (SELECT count(DISTINCT c) FROM mixed t, gbm_fit('SELECT c, substr(c, 2)::int AS y FROM mixed', 'y', exact('{"max_depth": 1, "max_cat_threshold": 3}')) m
      GROUP BY gbm_predict(m, t)) s;

-- Categories that are pure noise do not crowd out a weak real feature.
CREATE TABLE noisy AS
SELECT 'v' || (noise(i, 1) * 2000)::int AS c, i % 2 AS x, i % 2 * 0.1 + noise(i, 2) AS y FROM generate_series(1, 10000) i;
SELECT count(DISTINCT (x, gbm_predict(m, t))) AS leaves FROM noisy t, gbm_fit('noisy', 'y', exact('{"max_depth": 1}')) m;

-- In a large column, levels seen once are pooled with missing ones, and that is reported.
SELECT gbm_fit($$SELECT 'v' || CASE WHEN i <= 1500 THEN -i ELSE i % 50 END AS c, (i <= 1500)::int * 5 AS y
                 FROM generate_series(1, 4000) i$$, 'y', exact()) AS m \gset
SELECT gbm_info(:'m'::bytea) -> 'columns' AS columns, gbm_predict(:'m'::bytea, '{"c": "new"}')::real AS pooled;

-- Nearly unique text is left out unless it is asked for, and scoring then does not need it.
SELECT gbm_info(m) -> 'features' AS features, gbm_predict(m, '{"a": 0.5}') > 0 AS scores
FROM gbm_fit('SELECT md5(id::text) AS token, a, y FROM mixed', 'y', exact()) m;
SELECT fit_error($$SELECT 'n' || i AS name, i % 2 * 3 AS y FROM generate_series(1, 200) i$$, '{"categorical": ["name"]}');

-- A set parts three categories from three. Alone, one of them leaves a mean of 1.2 or 1.8 for the other five.
SELECT least_for_sets,
       fit_error($$SELECT 'c' || i % 6 AS c, i % 2 * 3 AS y FROM generate_series(1, 60) i$$,
                 jsonb_build_object('max_depth', 1, 'max_cat_to_onehot', least_for_sets))
FROM unnest('{6, 7}'::int[]) least_for_sets;

-- `categorical` gives numbers and dates no order: one split separates odd from even.
SELECT type, fit_error(format('SELECT %s AS x, i %% 2 * 3 AS y FROM generate_series(1, 10) i', value),
                       '{"categorical": ["x"], "max_depth": 1}')
FROM (VALUES ('int', 'i'), ('bigint', 'i * 10000000000'), ('real', 'i::real / 4'), ('numeric', 'i / 4.0'),
             ('date', $$date '2020-01-01' + i$$)) v (type, value);
SELECT gbm_fit('SELECT * FROM (VALUES (1, 1), (2, 5), (NULL, 9)) v (x, y)', 'y', exact('{"categorical": "x"}')) AS m \gset
SELECT worst_error(:'m', 'SELECT * FROM (VALUES (2.0, 5), (2.5, 9), (1e30, 9)) v (x, y)') AS only_equal_numbers_match;

-- Padding, case and the choice of text type do not matter where SQL ignores them.
CREATE TYPE colour AS ENUM ('red', 'Green');
SELECT gbm_fit($$SELECT c::char(8), y FROM (VALUES ('red', 1), ('Green', 5), (NULL, 9)) v (c, y)$$, 'y', exact()) AS m \gset
SELECT type, worst_error(:'m', format($$SELECT 'Green'::%s AS c, 5 AS y$$, type))
FROM unnest('{char(20), text, varchar(9), name, colour, citext}'::text[]) type;
SELECT gbm_fit($$SELECT c::citext, y FROM (VALUES ('red', 0), ('RED', 2), ('Green', 5), (NULL, 9)) v (c, y)$$, 'y', exact()) AS m \gset
SELECT worst_error(:'m', $$SELECT c::citext, y FROM (VALUES ('Red', 1), ('GREEN', 5)) v (c, y)$$) AS citext,
       worst_error(:'m', $$SELECT 'gReen'::text AS c, 5 AS y$$) AS text;

-- A renamed label is a new category at once.
SELECT gbm_fit($$SELECT c::colour, y FROM (VALUES ('red', 1), ('Green', 5), (NULL, 9)) v (c, y)$$, 'y', exact()) AS m \gset
CREATE TABLE painted AS SELECT 'red'::colour AS c;
SELECT gbm_predict(:'m'::bytea, p)::real FROM painted p;
ALTER TYPE colour RENAME VALUE 'red' TO 'crimson';
SELECT gbm_predict(:'m'::bytea, p)::real FROM painted p;
