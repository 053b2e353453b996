SET client_min_messages = warning; -- a slow run reports its progress
CREATE FUNCTION test_rmse(model bytea, source text) RETURNS float8 LANGUAGE sql
RETURN (SELECT value FROM gbm_evaluate(model, source) WHERE metric = 'rmse');

-- The calendar: the target follows the weekday, the month and the hour in UTC. Rows are tested in other centuries.
CREATE VIEW days AS
SELECT i, t,
       extract(isodow FROM t AT TIME ZONE 'UTC')::int % 3 + (extract(month FROM t AT TIME ZONE 'UTC') IN (2, 12))::int
       + (extract(day FROM t AT TIME ZONE 'UTC') = 1)::int + (extract(doy FROM t AT TIME ZONE 'UTC') BETWEEN 64 AND 70)::int
       + (extract(hour FROM t AT TIME ZONE 'UTC') >= 18)::int AS y
FROM generate_series(1, 4000) i,
     LATERAL (SELECT timestamptz '2000-01-01Z' + noise(i, 1) * CASE WHEN i <= 3000 THEN 8e8 WHEN i % 2 = 0 THEN 3e10 ELSE -3e10 END * interval '1 s' AS t) s;
SELECT gbm_fit('SELECT t, y FROM days WHERE i <= 3000', 'y', '{"learning_rate": 0.3}') AS m \gset
SELECT gbm_info(:'m'::bytea) -> 'derived' AS derived, gbm_info(:'m'::bytea) -> 'features' AS features;
SET TimeZone = 'Asia/Kathmandu';
SELECT avg(abs(gbm_predict(:'m'::bytea, days) - y)) < 0.1 AS carries_over FROM days WHERE i > 3000;
SELECT gbm_predict(:'m'::bytea, '{"t": "infinity"}') BETWEEN -1 AND 7 AS infinite;
RESET TimeZone;

-- A pair of categories with no effect apart, a category of many values, and one of pure noise.
CREATE TABLE shops AS
SELECT i, 'a' || a AS a, 'b' || b AS b, 'c' || c AS c, 'n' || floor(noise(i, 4) * 2000) AS nothing,
       noise(a * 100 + b, 5) + noise(c, 6) + noise(i, 7) / 2 AS y
FROM generate_series(1, 16000) i, LATERAL (SELECT floor(noise(i, 1) * 25)::int AS a, floor(noise(i, 2) * 25)::int AS b, floor(noise(i, 3) * 400)::int AS c) s;
SELECT score AS claimed FROM gbm_train('shops', 'SELECT * FROM shops WHERE i <= 12000', 'y', '{"exclude": ["i"], "learning_rate": 0.2, "verbosity": 0}') \gset
SELECT gbm_info('shops') -> 'derived' ?| '{target_level(a & b), target_level(b & a)}' AS has_pair,
       test_rmse(gbm_model('shops'), 'SELECT * FROM shops WHERE i > 12000') < 0.19 AS near_the_noise_of_0_144,
       near(:claimed, test_rmse(gbm_model('shops'), 'SELECT * FROM shops WHERE i > 12000'), 0.015) AS honest;
SELECT feature FROM gbm_importance('shops') ORDER BY 1;
SELECT bool_and(near(total, prediction, 1e-9) AND prediction = gbm_predict('shops', t) AND prediction = gbm_predict('shops', to_jsonb(t))) AS one_answer
FROM shops t JOIN gbm_predict_batch('shops', 'SELECT * FROM shops WHERE i <= 20', 'i') ON key = i,
     LATERAL (SELECT sum(contribution) AS total FROM gbm_explain('shops', t)) e;
SELECT gbm_model('shops') = gbm_fit('SELECT * FROM shops WHERE i <= 12000 ORDER BY y', 'y', '{"exclude": ["i"], "learning_rate": 0.2, "verbosity": 0, "device": "cpu", "n_jobs": 1}') AS same_bytes;

-- Such a model can be continued, on new categories too.
SELECT trees > 3 FROM gbm_train('more shops', $$SELECT a || CASE WHEN i % 9 = 0 THEN 'x' ELSE '' END AS a, b, c, nothing, y FROM shops$$, 'y',
                                '{"init_model": "shops", "n_estimators": 3, "learning_rate": 1e-9, "verbosity": 0}');
SELECT bool_and(near(gbm_predict('shops', t), gbm_predict('more shops', t))) AS unchanged FROM shops t WHERE i <= 500;

-- A statistic of noise must not let a row see its own target.
SELECT score > 0.28 AS no_better_than_0_289 FROM gbm_train('noise', 'SELECT a, nothing, noise(i, 9) AS y FROM shops', 'y', '{"verbosity": 0}');

SELECT length(gbm_fit('SELECT a, b, y > 3 AS y, round(y::numeric, 2) AS later FROM mixed WHERE id <= 1000', 'y')) > 0 AS leaks;

-- What is given stays, and the model shows what was chosen.
SELECT o -> 'max_depth' AS depth, o -> 'subsample' AS subsample, (o -> 'learning_rate')::float8 < 0.3 AS chosen_rate
FROM gbm_fit('SELECT a, b, y FROM mixed WHERE id <= 500', 'y', '{"max_depth": 3, "subsample": 1}') m, LATERAL (SELECT gbm_info(m) -> 'options' AS o) s;

-- Folds of a constant model. Leaving one of 1 to 5 out gives errors of 2.5, 1.25 and 0; looking forward, 1, 1.5, 2 and 2.5.
SELECT metric, round(mean::numeric, 4) AS mean, round(stddev::numeric, 4) AS stddev
FROM gbm_cv('SELECT 1 AS x, i AS y FROM generate_series(1, 5) i', 'y', exact()) WHERE metric = 'mae';
SELECT round(avg(e), 4), round(stddev(e), 4) FROM unnest('{2.5, 1.25, 0, 1.25, 2.5}'::numeric[]) e;
SELECT round(mean::numeric, 4) AS forward
FROM gbm_cv('SELECT 1 AS x, i, i AS y FROM generate_series(1, 5) i', 'y', exact('{"validation_order": "i"}'), 4) WHERE metric = 'mae';

-- Each fold has one positive row in ten, so a constant model scores alike in all.
SELECT metric, round(mean::numeric, 4) AS mean, round(stddev::numeric, 4) AS stddev, round((-0.1 * ln(0.1) - 0.9 * ln(0.9)), 4) AS entropy
FROM gbm_cv('SELECT i AS x, i % 10 = 0 AS y FROM generate_series(1, 200) i', 'y', exact('{"gamma": 1e30}')) WHERE metric IN ('logloss', 'accuracy');

-- An entity's rows stay together, so learning each entity by heart gains nothing.
CREATE VIEW visits AS SELECT i / 20 AS person, noise(i / 20, 1) AS x, i AS z, noise(i / 20, 2) AS y FROM generate_series(0, 1999) i;
SELECT (SELECT mean < 0.1 FROM gbm_cv('visits', 'y', '{"n_estimators": 50}') WHERE metric = 'rmse') AS by_heart,
       (SELECT mean > 0.28 FROM gbm_cv('visits', 'y', '{"n_estimators": 50, "validation_group": "person"}') WHERE metric = 'rmse') AS by_group;
SELECT string_agg(metric, ' '), bool_and(mean > 0.8) AS learned
FROM gbm_cv('SELECT a, id / 10 AS q, floor(a * 3) AS y FROM mixed WHERE id < 500', 'y', '{"group": "q"}', 3);
CALL refuse($$SELECT gbm_cv('SELECT 1 AS x, i AS y FROM generate_series(1, 3) i', 'y')$$);
CALL refuse($$SELECT gbm_cv('visits', 'y', folds => 1)$$);
CALL refuse($$SELECT gbm_cv('visits', 'y', '{"validation_fraction": 0.2}')$$);

-- Tuning starts from the defaults, and its recipe keeps what it found.
CREATE VIEW some_mixed AS SELECT a, b, flag, price, y FROM mixed WHERE id <= 400;
SELECT tuned.score <= plain.score AS no_worse FROM gbm_train('untuned', 'some_mixed', 'y') plain, gbm_tune('tuned', 'some_mixed', 'y', trials => 6) tuned;
SELECT options ? 'max_depth' AND gbm_info('tuned') -> 'options' @> options AS kept FROM gbm_models WHERE name = 'tuned';
CALL refuse($$SELECT gbm_tune('tuned', 'some_mixed', 'y', trials => 0)$$);

-- The report, for each kind of model. Names and classes stay text.
CREATE VIEW reported AS
SELECT a AS "<script>", c || '<b>' AS c, flag, date '2020-01-01' + n AS day, y, y > 3 AS high, '<i>' || floor(y / 2) AS kind FROM mixed WHERE id <= 500;
SELECT target, array_to_string(ARRAY(SELECT (regexp_matches(page, '<h3>([^<]*)', 'g'))[1] LIMIT 6), '; ') AS figures,
       page ~ '&#60;script&#62;' AND page !~ '<script|<b>|<i>|nan|inf|https?:|src=' AS is_clean, length(gbm_report(m)) < length(page) AS shorter_alone
FROM unnest('{y, high, kind}'::text[]) target,
     gbm_fit('reported', target, '{"n_estimators": 9, "features": ["<script>", "c", "flag", "day"]}') m, gbm_report(m, 'reported') page;
