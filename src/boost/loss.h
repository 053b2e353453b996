/* Each objective's gradient and hessian with respect to a row's margin, and each metric's value for one output. */
#pragma once

#include "boost/survival.h"
#include "model/model.h"

/* Keeps leaves finite where classes separate and nothing else holds them back. */
#define LEAST_HESSIAN 1e-16

typedef struct Loss {
    uint32_t objective, link, distribution;
    uint32_t target_count; /* 1, or as many as the outputs */
    double slope, power, scale;
    double hessian_boost;        /* Poisson's damping, exp(max_delta_step) */
    const double *quantiles;     /* per output; 0.5 unless they were asked for */
    const double *class_weights; /* or NULL */
} Loss;

GBM_INLINE Derivatives make_derivatives(double gradient, double hessian)
{
    Derivatives d = {gradient, GBM_MAX(hessian, LEAST_HESSIAN)};
    return d;
}

GBM_INLINE Derivatives logistic_derivatives(double margin, double target)
{
    double q, p = exact_sigmoid(margin, &q);
    return make_derivatives(p * (1 - target) - q * target, p * q);
}

/* `log_total` is the log of the sum of every class's exp(margin). The factor 2 is XGBoost's damping. */
GBM_INLINE Derivatives softmax_derivatives(double margin, double log_total, bool is_class)
{
    double p = exact_exp(margin - log_total);
    return make_derivatives(p - (is_class ? 1.0 : 0.0), 2 * p * (1 - p));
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

GBM_INLINE double log_one_plus(double x)
{
    return exact_log(GBM_MAX(1 + x, 1e-6));
}

GBM_INLINE double percentage_weight(double target)
{
    return 1 / GBM_MAX(fabs(target), 1);
}

/*
 * For the objectives that look at one row. `other` is softmax's log total, or AFT's latest time. The caller passes
 * the objective so that it can be a constant.
 */
GBM_INLINE Derivatives loss_derivatives(const Loss *loss, uint32_t objective, uint32_t output, double margin,
                                        double target, double other)
{
    double error = margin - target, sign = (error > 0) - (error < 0);
    switch (objective) {
    case OBJECTIVE_SQUARED:
        return make_derivatives(error, 1);
    case OBJECTIVE_SQUARED_LOG: {
        double shifted = GBM_MAX(1 + margin, 1e-6), gap = exact_log(shifted) - log_one_plus(target);
        return make_derivatives(gap / shifted, GBM_MAX(1 - gap, 1e-6) / (shifted * shifted));
    }
    case OBJECTIVE_ABSOLUTE:
        return make_derivatives(sign, 1);
    case OBJECTIVE_HUBER:
        return make_derivatives(GBM_CLAMP(error, -loss->slope, loss->slope), 1);
    case OBJECTIVE_PSEUDO_HUBER: {
        double square = 1 + (error / loss->slope) * (error / loss->slope), root = sqrt(square);
        return make_derivatives(error / root, 1 / (square * root));
    }
    case OBJECTIVE_QUANTILE:
        return make_derivatives((error >= 0) - loss->quantiles[output], 1);
    case OBJECTIVE_MAPE:
        return make_derivatives(sign * percentage_weight(target), 1);
    case OBJECTIVE_POISSON: {
        double mean = exact_exp(margin);
        return make_derivatives(mean - target, mean * loss->hessian_boost);
    }
    case OBJECTIVE_GAMMA: {
        double ratio = target * exact_exp(-margin);
        return make_derivatives(1 - ratio, ratio);
    }
    case OBJECTIVE_TWEEDIE: {
        double rise = exact_exp((2 - loss->power) * margin), fall = target * exact_exp((1 - loss->power) * margin);
        return make_derivatives(rise - fall, (2 - loss->power) * rise + (loss->power - 1) * fall);
    }
    case OBJECTIVE_SOFTMAX:
        return softmax_derivatives(margin, other, target == output);
    case OBJECTIVE_ONE_AGAINST_ALL:
        return logistic_derivatives(margin, target == output);
    case OBJECTIVE_AFT: {
        Derivatives d;
        aft_loss(loss->distribution, loss->scale, margin, target, other, &d);
        return make_derivatives(d.gradient, d.hessian);
    }
    default:
        return logistic_derivatives(margin, target);
    }
}

/* log(x!) by Stirling's series, after stepping up to where that is good to 1e-11. */
GBM_INLINE double log_factorial(double x)
{
    double steps = 1;
    while (x < 12)
        steps *= ++x;
    double series = (1.0 / 12 - (1.0 / 360 - 1 / (1260 * x * x)) / (x * x)) / x;
    return (x + 0.5) * exact_log(x) - x + 0x1.d67f1c864beb5p-1 + series - exact_log(steps);
}

GBM_INLINE double soft_plus(double x)
{
    return GBM_MAX(x, 0) + exact_log(1 + exact_exp(-fabs(x)));
}

/* Before any square root. For the metrics that take each output by itself. */
GBM_INLINE double metric_of_output(const Loss *loss, uint32_t kind, uint32_t output, double margin, double target,
                                   double latest)
{
    if (kind == METRIC_LOG_LOSS)
        return soft_plus(margin) - target * margin;
    double complement, value = loss->link == LINK_EXP       ? exact_exp(margin)
                               : loss->link == LINK_SIGMOID ? exact_sigmoid(margin, &complement)
                                                            : margin;
    double error = value - target, size = fabs(error), positive = GBM_MAX(value, 1e-300);
    switch (kind) {
    case METRIC_RMSE:
        return error * error;
    case METRIC_RMSLE:
        error = log_one_plus(value) - log_one_plus(target);
        return error * error;
    case METRIC_MAE:
        return size;
    case METRIC_MAPE:
        return size * percentage_weight(target);
    case METRIC_HUBER:
        return size <= loss->slope ? error * error / 2 : loss->slope * (size - loss->slope / 2);
    case METRIC_PSEUDO_HUBER:
        return error * error / (sqrt(1 + (error / loss->slope) * (error / loss->slope)) + 1);
    case METRIC_PINBALL:
        return ((error >= 0) - loss->quantiles[output]) * error;
    case METRIC_POISSON:
        return positive - target * exact_log(positive) + log_factorial(GBM_MAX(target, 0));
    case METRIC_GAMMA:
        return target / positive + exact_log(positive);
    case METRIC_GAMMA_DEVIANCE:
        return 2 * (target / positive - 1 + exact_log(positive) - exact_log(GBM_MAX(target, 1e-300)));
    case METRIC_TWEEDIE:
        return exact_exp((1 - loss->power) * exact_log(positive)) *
               (positive / (2 - loss->power) - target / (1 - loss->power));
    case METRIC_ERROR:
        return value > 0.5 ? 1 - target : target;
    case METRIC_ACCURACY:
        return value > 0.5 ? target : 1 - target;
    default: {
        Derivatives unused;
        return aft_loss(loss->distribution, loss->scale, margin, target, latest, &unused);
    }
    }
}
