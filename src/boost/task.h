/* What is being learned, as it follows from the request and from the target's values. */
#pragma once

#include "boost/intake.h"
#include "boost/levels.h"

/* What the backend asked for, beyond the columns. */
typedef struct TrainingRequest {
    Options options;
    const ColumnRule *rules;  /* per column, or NULL */
    ByteBuffer class_weights; /* ClassWeights */
    Model *initial;           /* or NULL */
} TrainingRequest;

typedef struct Task {
    Objective objective;
    uint32_t target_column, target_count;
    Feature classes;        /* the target's keys, in class order */
    double *class_weights;  /* or NULL */
    double lowest, highest; /* of a numeric target */
    double largest_weight;
} Task;

/* Also sets the model's objective, link, classes and outputs. */
Task resolve_task(const Intake *intake, const ColumnLevels *levels, const TrainingRequest *request);

/* What weights are multiplied by, so that the largest lies between 1 and 2. */
double weight_scale(const Task *task);

/* Likewise for the distance between two numeric targets. */
double residual_scale(const Task *task);
