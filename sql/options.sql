-- Other libraries' names give the same model, and options about running give no other.
SELECT gbm_fit('SELECT a, y FROM mixed', 'y', '{"n_estimators": 3, "learning_rate": 0.2, "reg_lambda": 2}') =
       gbm_fit('SELECT a, y FROM mixed', 'y',
               '{"num_iterations": 3.0, "eta": 0.20, "lambda_l2": 2, "nthread": 1, "objective": "regression", "gamma": null}') AS same;

SELECT gbm_fit('SELECT a, y FROM mixed', 'y', '{"num_round": 2, "num_leaves": 5, "objective": "quantile", "alpha": 0.8}') =
       gbm_fit('SELECT a, y FROM mixed', 'y',
               '{"n_estimators": 2, "max_leaves": 5, "grow_policy": "lossguide", "max_depth": 0, "quantile_alpha": 0.8}') AS same;

SELECT jsonb_pretty(gbm_info(gbm_fit('SELECT a, c, w, flag FROM mixed', 'flag', '{"n_estimators": 2, "weight": "w"}')));

CALL refuse($$SELECT gbm_fit('mixed', 'y', '{"max_dept": 3}')$$);
CALL refuse($$SELECT gbm_fit('mixed', 'y', '{"max_depth": 65}')$$);
CALL refuse($$SELECT gbm_fit('mixed', 'y', '{"max_depth": 2.5}')$$);
CALL refuse($$SELECT gbm_fit('mixed', 'y', '{"learning_rate": 0}')$$);
CALL refuse($$SELECT gbm_fit('mixed', 'y', '{"learning_rate": "fast"}')$$);
CALL refuse($$SELECT gbm_fit('mixed', 'y', '{"eta": 0.1, "learning_rate": 0.2}')$$);
CALL refuse($$SELECT gbm_fit('mixed', 'y', '{"objective": "magic"}')$$);
CALL refuse($$SELECT gbm_fit('mixed', 'y', '{"device": "tpu"}')$$);
CALL refuse($$SELECT gbm_fit('mixed', 'y', '{"exclude": [1]}')$$);
CALL refuse($$SELECT gbm_fit('mixed', 'y', '[1]')$$);
CALL refuse($$SELECT gbm_fit('mixed', NULL)$$);

-- No option is ignored in silence.
CALL refuse($$SELECT gbm_fit('mixed', 'y', '{"rate_drop": 0.1}')$$);
CALL refuse($$SELECT gbm_fit('mixed', 'y', '{"huber_slope": 2}')$$);
CALL refuse($$SELECT gbm_fit('mixed', 'y', '{"group": "c", "objective": "mae"}')$$);
CALL refuse($$SELECT gbm_fit('mixed', 'y', '{"objective": "lambdarank"}')$$);
CALL refuse($$SELECT gbm_fit('mixed', 'y', '{"objective": "survival:cox"}')$$);
CALL refuse($$SELECT gbm_fit('mixed', 'y', '{"quantile_alpha": [0.5, 0.5]}')$$);
CALL refuse($$SELECT gbm_fit('mixed', 'y', '{"eval_metric": "auc@3"}')$$);
CALL refuse($$SELECT gbm_fit('mixed', 'y', '{"eval_metric": "auc", "verbosity": 0}')$$);
CALL refuse($$SELECT gbm_fit('mixed', 'y', '{"scale_pos_weight": 2, "verbosity": 0}')$$);
CALL refuse($$SELECT gbm_fit('mixed', 'c', '{"num_class": 3, "verbosity": 0}')$$);
CALL refuse($$SELECT gbm_fit('mixed', 'flag', '{"class_weight": {"t": 2}, "verbosity": 0}')$$);
CALL refuse($$SELECT gbm_fit('mixed', 'y', '{"monotone_constraints": {"c": 1}, "verbosity": 0}')$$);
CALL refuse($$SELECT gbm_fit('mixed', 'y', '{"interaction_constraints": [["a", "id"]], "verbosity": 0}')$$);
CALL refuse($$SELECT gbm_fit('mixed', 'y', '{"grow_policy": "symmetric", "max_leaves": 9}')$$);
CALL refuse($$SELECT gbm_fit('mixed', 'y', '{"sampling_method": "gradient_based"}')$$);
CALL refuse($$SELECT gbm_fit('mixed', 'y', '{"validation_column": "flag", "validation_fraction": 0.1}')$$);

-- A GPU that is not there is an error before the scan starts.
DO $$
BEGIN
    PERFORM gbm_fit('SELECT a, 1 / (id - id) AS y FROM mixed', 'y', '{"device": "cuda:99"}');
EXCEPTION WHEN object_not_in_prerequisite_state THEN
    RAISE INFO 'refused';
END
$$;
SELECT device, memory_bytes > 0 AS has_memory FROM gbm_devices() LIMIT 1;
