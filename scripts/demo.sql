CREATE EXTENSION pg_gbm;

CREATE TABLE customers AS
SELECT id, plan, months, calls, spend,
       random() < 1 / (1 + exp(1 + months / 12.0 - calls * 0.7 - (plan = 'monthly')::int)) AS churned
FROM (SELECT id, (ARRAY['monthly', 'yearly', 'family'])[1 + id % 3] AS plan, (random() * 60)::int AS months,
             (random() * random() * 9)::int AS calls, CASE WHEN id % 10 > 0 THEN (random() * 90)::numeric(4, 2) END AS spend
      FROM generate_series(1, 100000) id) generated;

ALTER TABLE customers ADD PRIMARY KEY (id);

SELECT name, version, objective, rows, features, trees, device, round(seconds::numeric, 2) AS seconds
FROM gbm_train('churn', 'customers', 'churned');

SELECT c.*, round(gbm_predict('churn', c.*)::numeric, 3) AS risk FROM customers c ORDER BY id LIMIT 5;

SELECT round(prediction * 4) / 4 AS predicted_near, round(avg(churned::int), 3) AS churned, count(*)
FROM gbm_predict_batch('churn', 'customers', 'id') JOIN customers ON id = key
GROUP BY 1 ORDER BY 1;
