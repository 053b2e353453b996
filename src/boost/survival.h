/* The accelerated failure time loss: log(time) is the margin plus an error of some distribution and scale. */
#pragma once

#include <math.h>

#include "boost/options.h"
#include "model/elementary.h"

typedef struct Derivatives {
    double gradient, hessian;
} Derivatives;

/* A standard distribution at one point. `pull` and `bend` are the derivatives of -log(density). */
typedef struct Tail {
    double log_density, pull, bend;
    double density, below, above;
} Tail;

/* The normal's tail beyond x >= 0, over its density: a series near the centre, a continued fraction further out. */
GBM_INLINE double mills_ratio(double x, double density)
{
    double value = 0;
    if (x < 3) {
        for (int odd = 63; odd > 1; odd -= 2)
            value = (value + 1) * x * x * (1.0 / odd);
        return 0.5 / density - x * (value + 1);
    }
    for (int n = 40; n > 0; n--)
        value = n / (x + value);
    return 1 / (x + value);
}

GBM_INLINE Tail tail_at(uint32_t distribution, double z, bool needs_mass)
{
    Tail tail = {0, 0, 0, 0, 0, 0};
    double size = z < 0 ? -z : z;
    if (distribution == DISTRIBUTION_NORMAL) {
        tail.log_density = -z * z / 2 - 0x1.d67f1c864beb5p-1; /* log(2 pi) / 2 */
        tail.pull = z;
        tail.bend = 1;
        tail.density = exact_exp(tail.log_density);
        double far = needs_mass ? tail.density * mills_ratio(size, tail.density) : 0;
        tail.below = z < 0 ? far : 1 - far;
        tail.above = z < 0 ? 1 - far : far;
    } else if (distribution == DISTRIBUTION_LOGISTIC) {
        tail.below = exact_sigmoid(z, &tail.above);
        tail.density = tail.below * tail.above;
        tail.log_density = -size + 2 * exact_log(GBM_MAX(tail.below, tail.above));
        tail.pull = tail.below - tail.above;
        tail.bend = 2 * tail.density;
    } else {
        double hazard = exact_exp(GBM_MIN(z, 300));
        tail.log_density = z - hazard;
        tail.pull = hazard - 1;
        tail.bend = hazard;
        tail.density = exact_exp(tail.log_density);
        tail.above = exact_exp(-hazard);
        tail.below = hazard < 1e-5 ? hazard * (1 - hazard / 2 * (1 - hazard / 3)) : 1 - tail.above;
    }
    return tail;
}

/* The event lies from `earliest` to `latest`, which may be 0 and infinity. Returns the loss. */
GBM_INLINE double aft_loss(uint32_t distribution, double scale, double margin, double earliest, double latest,
                           Derivatives *d)
{
    const Tail none_below = {0, 0, 0, 0, 0, 1}, none_above = {0, 0, 0, 0, 1, 0};
    bool is_exact = earliest == latest;
    double log_earliest = exact_log(GBM_MAX(earliest, 1e-300));
    double low_z = (log_earliest - margin) / scale;
    double high_z = (exact_log(GBM_CLAMP(latest, 1e-300, 1e300)) - margin) / scale;
    Tail low = earliest > 0 || is_exact ? tail_at(distribution, low_z, !is_exact) : none_below;
    Tail high = is_exact ? low : latest < 1e300 ? tail_at(distribution, high_z, true) : none_above;
    double mass = low.below > 0.5 ? low.above - high.above : high.below - low.below, loss;
    if (mass > 1e-250 && !is_exact) {
        d->gradient = (high.density - low.density) / (scale * mass);
        d->hessian = d->gradient * d->gradient +
                     (high.pull * high.density - low.pull * low.density) / (scale * scale * mass);
        loss = -exact_log(mass);
    } else { /* an interval too far out to have a mass acts as its nearer end */
        Tail nearer = low.below > 0.5 || is_exact ? low : high;
        d->gradient = -nearer.pull / scale;
        d->hessian = nearer.bend / (scale * scale);
        loss = -nearer.log_density + (is_exact ? exact_log(scale) + log_earliest : 0);
    }
    d->gradient = GBM_CLAMP(d->gradient, -15, 15); /* as XGBoost does: the extreme tail is doubly exponential */
    d->hessian = GBM_MIN(d->hessian, 15);
    return loss;
}
