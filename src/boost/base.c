/* The best constant margin, found on the device from trees that never split. */
#include "boost/booster.h"

#define MOST_STEPS 40

static double first_guess(const Task *task, uint32_t outputs)
{
    switch (OBJECTIVE_SPECS[task->objective].link) {
    case LINK_SOFTMAX:
        return -exact_log(outputs);
    case LINK_EXP:
        return exact_log(GBM_MAX(task->highest, 1e-9));
    case LINK_IDENTITY:
    case LINK_SORTED:
        return task->lowest;
    default:
        return 0;
    }
}

static double log_ratio(double numerator, double denominator)
{
    return exact_log(GBM_CLAMP(numerator / denominator, 1e-6, 1e6));
}

/*
 * From the sums of gradients and hessians. Exact where the sums can be solved for it, and else a bounded Newton
 * step.
 */
static double base_shift(const Loss *loss, double base, double g, double h, bool has_starts)
{
    double q, p = loss->objective == OBJECTIVE_SOFTMAX ? exact_exp(base) : exact_sigmoid(base, &q);
    if (loss->objective == OBJECTIVE_SQUARED)
        return -g / h;
    if (loss->objective == OBJECTIVE_POISSON)
        return log_ratio(h / loss->hessian_boost - g, h / loss->hessian_boost);
    if (loss->objective == OBJECTIVE_GAMMA)
        return log_ratio(h, g + h);
    if (loss->objective == OBJECTIVE_TWEEDIE)
        return log_ratio(h - (2 - loss->power) * g, h + (loss->power - 1) * g);
    if (has_starts && loss->objective != OBJECTIVE_SOFTMAX)
        return GBM_CLAMP(-g / h, -1, 1);
    /* Every row has the same probability and hessian, so the sums give the class's weighted share. */
    if (loss->objective == OBJECTIVE_SOFTMAX)
        return log_ratio(GBM_MIN(p - g / h * 2 * p * (1 - p), 1 - 1e-12), p);
    return log_ratio(1 - g / h * q, 1) - log_ratio(1 + g / h * p, 1);
}

/*
 * Returns whether the base still moves. It stops short of where a class or a count that never occurs would take
 * it.
 */
static bool improve_base(Booster *booster, bool by_quantile)
{
    const Grower *grower = &booster->work.grower;
    Archive *archive = &booster->archive;
    double *base = booster->model->base;
    reset_margins(booster, base);
    take_gradients(booster);
    archive_next_round(archive, &booster->work.grower);
    booster->device->plant_trees(grower);
    sum_leaves(booster, 1, 2);
    if (by_quantile)
        renew_leaves(booster);
    archive_download(archive, grower);
    archive->rounds = 0;
    job_check();

    bool moves = false, is_linear = grower->loss.link == LINK_IDENTITY || grower->loss.link == LINK_SORTED;
    bool has_starts = booster->dataset->needs.starts || grower->loss.objective == OBJECTIVE_AFT;
    for (uint32_t k = 0; k < grower->outputs; k++) {
        const TreeState *tree = &archive->host_states[k];
        const GrowNode *root = &archive->host_nodes[node_index(grower, k, 0)];
        double g = (double)root->precise.g / tree->g_scale.precise / grower->g_factor,
               h = (double)root->precise.h / tree->h_scale.precise;
        double shift = by_quantile ? root->value : h > 0 ? base_shift(&grower->loss, base[k], g, h, has_starts) : 0;
        double moved = is_linear ? base[k] + shift : GBM_MAX(base[k] + shift, GBM_MIN(base[k], -30));
        moves |= is_linear ? moved != base[k] : fabs(moved - base[k]) > 1e-6;
        base[k] = moved;
    }
    return moves;
}

void fit_base(Booster *booster)
{
    Grower *grower = &booster->work.grower;
    const Grower boosting = *grower;
    Objective objective = booster->task->objective;
    if (booster->model->base)
        gbm_free(booster->model->base);
    booster->model->base = GBM_NEW(double, grower->outputs);
    if (booster->initial || needs_lineup(objective))
        return;

    bool by_quantile = base_is_quantile(objective);
    grower->loss.objective = by_quantile && !renews_leaves(objective) ? OBJECTIVE_ABSOLUTE : objective;
    grower->sampling.rows = 1;
    grower->learning_rate = 1;
    grower->penalties = (Penalties){.lowest = -INFINITY, .highest = INFINITY};
    grower->adds_leaves = grower->keeps_magnitudes = false;
    grower->owners = NULL;
    for (uint32_t k = 0; k < grower->outputs; k++)
        booster->model->base[k] = first_guess(booster->task, grower->outputs);
    /* A mean or a quantile is right at once, but for the rounding of gradients that two more steps mend. */
    int steps = grower->loss.link == LINK_IDENTITY || by_quantile ? 3 : MOST_STEPS;
    while (steps-- > 0 && improve_base(booster, by_quantile))
        continue;
    *grower = boosting;
}
