-- With one flag as the only feature, each objective must converge to its own statistic of each half.
CREATE TABLE halves AS
SELECT i % 2 = 0 AS flag, (1 + i % 2 * 2) * -ln(noise(i, 1)) + 0.01 AS y, 0.5 + noise(i, 2) AS w FROM generate_series(1, 1002) i;
CREATE FUNCTION converged(target text, options jsonb) RETURNS float8[] LANGUAGE sql
RETURN gbm_outputs(gbm_fit(format('SELECT flag, w, %s AS y FROM halves', target), 'y',
                           exact('{"n_estimators": 60, "learning_rate": 0.5, "features": ["flag"]}' || options)), '{"flag": true, "w": 1}');

SELECT objective, near((converged('y', jsonb_build_object('objective', objective, 'weight', 'w')))[1],
                       (SELECT sum(y * w) / sum(w) FROM halves WHERE flag), 1e-5) AS weighted_mean
FROM unnest('{reg:squarederror, count:poisson, reg:gamma, reg:tweedie}'::text[]) objective;
SELECT near((converged('y', '{"objective": "reg:squaredlogerror"}'))[1], exp(avg(ln(1 + y))) - 1, 1e-5) AS squared_log,
       near((converged('y', '{"objective": "mae"}'))[1], percentile_disc(0.5) WITHIN GROUP (ORDER BY y), 1e-5) AS median,
       near((converged('1 / (1 + y)', '{"objective": "cross_entropy"}'))[1], avg(1 / (1 + y)), 1e-5) AS cross_entropy,
       near((converged('y', '{"exposure": "w"}'))[1], sum(y) / sum(w), 1e-5) AS rate,
       near((converged('y', '{"offset": "w"}'))[1], avg(y - w) + 1, 1e-5) AS with_offset
FROM halves WHERE flag;
SELECT bool_and(near(got, wanted, 1e-5)) AS quantiles
FROM unnest(converged('y', '{"quantile_alpha": [0.9, 0.1, 0.25]}'),
            (SELECT percentile_disc('{0.1, 0.25, 0.9}'::float8[]) WITHIN GROUP (ORDER BY y) FROM halves WHERE flag)) u (got, wanted);

-- These have no closed form: at the optimum, the loss's slope is 0, or changes sign.
SELECT abs(avg(greatest(-0.5, least(0.5, huber[1] - y)))) < 1e-5 AS huber,
       abs(avg((pseudo[1] - y) / sqrt(1 + (pseudo[1] - y) ^ 2 / 4))) < 1e-5 AS pseudo_huber,
       sum(sign(mape[1] - 1e-4 - y) / greatest(y, 1)) < 0 AND sum(sign(mape[1] + 1e-4 - y) / greatest(y, 1)) > 0 AS mape
FROM halves, converged('y', '{"objective": "huber", "alpha": 0.5}') huber,
     converged('y', '{"objective": "reg:pseudohubererror", "huber_slope": 2}') pseudo, converged('y', '{"objective": "mape"}') mape
WHERE flag;

-- Classes, their weights, and several targets.
SELECT near((converged('y > 1', '{"scale_pos_weight": 3}'))[1], 3 * p / (3 * p + 1 - p), 1e-5) AS scaled,
       near((converged('(y > 1)::int', '{"class_weight": {"0": 3}}'))[1], p / (p + 3 * (1 - p)), 1e-5) AS by_class,
       near((converged('y > 1', '{"class_weight": "balanced"}'))[1], p / overall / (p / overall + (1 - p) / (1 - overall)), 1e-5) AS balanced,
       near((converged('least(floor(y), 2)', '{"objective": "ova"}'))[1], 1 - p, 1e-5) AS one_against_all,
       near((converged('ARRAY[y > 9, y > 1]', '{}'))[2], p, 1e-5) AS multi_label,
       near((converged('ARRAY[y, -2 * y]', '{}'))[2], -2 * mean, 1e-5) AS multi_target
FROM (SELECT avg((y > 1)::int) FILTER (WHERE flag) AS p, avg((y > 1)::int) AS overall, avg(y) FILTER (WHERE flag) AS mean FROM halves) s;

-- Quantiles never cross, even where their trees do.
SELECT gbm_fit('SELECT a, n, y FROM mixed WHERE id <= 300', 'y', '{"n_estimators": 20, "quantile_alpha": [0.45, 0.5, 0.55]}') AS m \gset
SELECT gbm_info(:'m'::bytea) -> 'outputs' AS outputs, bool_and(o[1] <= o[2] AND o[2] <= o[3]) AS ordered, bool_or(raw[1] > raw[2]) AS trees_cross
FROM mixed t, gbm_outputs(:'m'::bytea, t) o, gbm_outputs(:'m'::bytea, t, true) raw;

-- An exposure scales the prediction on every path, and has to be there.
SELECT gbm_fit('SELECT flag, w, round(y * w) AS y FROM halves', 'y', '{"n_estimators": 5, "exposure": "w"}') AS m \gset
SELECT near(gbm_predict(:'m'::bytea, '{"flag": true, "w": 3}'), 3 * gbm_predict(:'m'::bytea, '{"flag": true, "w": 1}'), 1e-12) AS scales,
       worst_error(:'m', 'TABLE halves') IS NOT NULL AS paths_agree;
CALL refuse(format($$SELECT gbm_predict(%L::bytea, '{"flag": true}')$$, :'m'));
CALL refuse(format($$SELECT gbm_predict(%L::bytea, '{"flag": true, "w": -1}')$$, :'m'));

-- Exponential times with three times the hazard, a third of them censored at random.
CREATE TABLE lives AS
SELECT flag, least(life, watch) AS time, life <= watch AS seen, CASE WHEN life <= watch THEN life END AS top
FROM (SELECT i % 2 = 0 AS flag, -ln(noise(i, 1)) * (1 + i % 2 * 2) AS life, -ln(noise(i, 2)) * 4 AS watch FROM generate_series(1, 6000) i) s;
SELECT gbm_predict(m, '{"flag": true}') / gbm_predict(m, '{"flag": false}') BETWEEN 2.8 AND 3.2 AS hazard_ratio
FROM gbm_fit('SELECT flag, time, seen FROM lives', 'time', '{"n_estimators": 30, "event": "seen"}') m;
SELECT censoring, near(gbm_predict(m, '{"flag": true}'), (SELECT sum(time) / sum(seen::int) FROM lives WHERE flag), 1e-5) AS mean_life
FROM unnest(ARRAY['{"event": "seen"}', '{"target_upper": "top"}']::jsonb[]) censoring,
     gbm_fit('lives', 'time', exact(censoring || '{"n_estimators": 30, "features": ["flag"], "objective": "aft", "aft_loss_distribution": "extreme"}')) m;

-- Ranking learns the order within groups, though across them the feature points the other way.
CREATE TABLE hits AS
SELECT 'q' || i % 50 AS query, noise(i, 1) + i % 50 / 20.0 AS x, floor(noise(i, 1) * 2) + (49 - i % 50) / 10 AS relevance
FROM generate_series(1, 1000) i;
SELECT objective, (SELECT value > 0.98 FROM gbm_evaluate(m, 'hits') WHERE metric = 'ndcg') AS ordered
FROM unnest('{rank:ndcg, rank:pairwise}'::text[]) objective,
     gbm_fit('hits', 'relevance', jsonb_build_object('n_estimators', 30, 'group', 'query', 'objective', objective)) m;
