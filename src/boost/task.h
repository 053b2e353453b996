/* What is being learned, as it follows from the options and from the target's values. */
#pragma once

#include "boost/intake.h"
#include "boost/levels.h"

typedef struct Task {
    Objective objective;
    uint32_t target_column;
    Feature classes;        /* the target's keys, in class order */
    double lowest, highest; /* of a numeric target */
    double largest_weight;
} Task;

/* Also sets the model's objective, link, classes and outputs. */
Task resolve_task(const Intake *intake, const ColumnLevels *levels, const Options *options);

/* A better constant margin, given the sums of the gradients and hessians at `margin`. */
double improve_base(const Task *task, double margin, double gradient, double hessian);
