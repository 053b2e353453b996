/* Each objective's gradient and hessian with respect to a row's margin. */
#pragma once

#include "boost/options.h"
#include "model/elementary.h"

/* Keeps leaves finite where classes separate and nothing else holds them back. */
#define LEAST_HESSIAN 1e-16

typedef struct Derivatives {
    double gradient, hessian;
} Derivatives;

GBM_INLINE Derivatives squared_derivatives(double margin, double target)
{
    Derivatives d = {margin - target, 1};
    return d;
}

GBM_INLINE Derivatives logistic_derivatives(double margin, double target)
{
    double q, p = exact_sigmoid(margin, &q);
    Derivatives d = {p * (1 - target) - q * target, GBM_MAX(p * q, LEAST_HESSIAN)};
    return d;
}

/* `log_total` is the log of the sum of every class's exp(margin). The factor 2 is XGBoost's damping. */
GBM_INLINE Derivatives softmax_derivatives(double margin, double log_total, bool is_class)
{
    double p = exact_exp(margin - log_total);
    Derivatives d = {p - (is_class ? 1.0 : 0.0), GBM_MAX(2 * p * (1 - p), LEAST_HESSIAN)};
    return d;
}

/* Output k's margin is margins[k * stride]. */
GBM_INLINE double softmax_log_total(const double *margins, uint32_t outputs, size_t stride)
{
    double largest = margins[0], total = 0;
    for (uint32_t k = 1; k < outputs; k++)
        largest = GBM_MAX(largest, margins[k * stride]);
    for (uint32_t k = 0; k < outputs; k++)
        total += exact_exp(margins[k * stride] - largest);
    return largest + exact_log(total);
}
