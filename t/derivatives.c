/* Every gradient and hessian against finite differences of its loss, written here again with the C library. TAP. */
#include <stdio.h>
#include <time.h>

#include "boost/steps/steps.h"

#define STEP 1e-4
#define ROWS 12

typedef struct Case {
    Loss loss;
    double target, latest;
} Case;

static int tests, failures;

static void check(const char *name, double worst, double tolerance)
{
    failures += !(worst < tolerance);
    printf("%sok %d - %s (off by %.1e)\n", worst < tolerance ? "" : "not ", ++tests, name, worst);
}

static double uniform(double low, double high)
{
    static uint64_t draws;
    return low + (high - low) * (double)(hash_mix(++draws * HASH_STEP) >> 11) * 0x1p-53;
}

static double gap(double got, double wanted)
{
    return isfinite(got - wanted) ? fabs(got - wanted) / fmax(fabs(wanted), 1) : INFINITY;
}

/* In long double, because the difference of two such tails is differenced twice more. */
static long double survives(uint32_t distribution, double z)
{
    return distribution == DISTRIBUTION_NORMAL     ? erfcl(z / sqrtl(2)) / 2
           : distribution == DISTRIBUTION_LOGISTIC ? 1 / (1 + expl(z))
                                                   : expl(-expl(z));
}

static double aft_reference(const Case *c, double m)
{
    uint32_t kind = c->loss.distribution;
    double z = (log(c->target) - m) / c->loss.scale;
    if (c->latest != c->target)
        return (double)-logl(survives(kind, z) - survives(kind, (log(c->latest) - m) / c->loss.scale));
    double density = kind == DISTRIBUTION_NORMAL     ? exp(-z * z / 2) / sqrt(2 * M_PI)
                     : kind == DISTRIBUTION_LOGISTIC ? exp(z) / pow(1 + exp(z), 2)
                                                     : exp(z - exp(z));
    return -log(density / (c->loss.scale * c->target));
}

/* Softmax has two more classes, whose margins are 0. */
static double reference(const Case *c, double m)
{
    double y = c->target, e = m - y, d = c->loss.slope, p = c->loss.power, q = c->loss.quantiles[0];
    switch (c->loss.objective) {
    case OBJECTIVE_SQUARED:
        return e * e / 2;
    case OBJECTIVE_SQUARED_LOG:
        return pow(log1p(m) - log1p(y), 2) / 2;
    case OBJECTIVE_ABSOLUTE:
        return fabs(e);
    case OBJECTIVE_HUBER:
        return fabs(e) < d ? e * e / 2 : d * (fabs(e) - d / 2);
    case OBJECTIVE_PSEUDO_HUBER:
        return d * d * (sqrt(1 + e * e / (d * d)) - 1);
    case OBJECTIVE_QUANTILE:
        return fmax(-q * e, (1 - q) * e);
    case OBJECTIVE_MAPE:
        return fabs(e) / fmax(fabs(y), 1);
    case OBJECTIVE_POISSON:
        return exp(m) - y * m + lgamma(y + 1);
    case OBJECTIVE_GAMMA:
        return y / exp(m) + m;
    case OBJECTIVE_TWEEDIE:
        return exp((2 - p) * m) / (2 - p) - y * exp((1 - p) * m) / (1 - p);
    case OBJECTIVE_SOFTMAX:
        return log(2 + exp(m)) - (y == 0 ? m : 0);
    case OBJECTIVE_ONE_AGAINST_ALL:
        return log1p(exp(y == 0 ? -m : m));
    case OBJECTIVE_AFT:
        return aft_reference(c, m);
    default:
        return log1p(exp(m)) - y * m;
    }
}

/* The hessian that the objective uses on purpose, given the true one. */
static double used_hessian(uint32_t objective, double curvature)
{
    if (renews_leaves(objective) || objective == OBJECTIVE_HUBER)
        return 1;
    return objective == OBJECTIVE_SOFTMAX ? 2 * curvature : fmax(curvature, 0);
}

static void check_objective(Objective objective, Distribution distribution)
{
    const ObjectiveSpec *spec = &OBJECTIVE_SPECS[objective];
    double worst = 0, worst_metric = 0, quantile = 0.2;
    for (int trial = 0; trial < 2000; trial++) {
        Case c = {{objective, spec->link, distribution, 1, 0.7, 1.3, 1.2, 1, &quantile, NULL},
                  uniform(0.1, spec->family == FAMILY_BINARY ? 1 : 4),
                  0};
        c.target = spec->family == FAMILY_MULTICLASS ? trial % 3 : c.target;
        c.latest = trial % 4 == 0 ? c.target : trial % 4 == 1 ? INFINITY : c.target * uniform(1.5, 3);
        c.target = objective == OBJECTIVE_AFT && trial % 4 == 3 ? 0 : c.target;
        double m = uniform(objective == OBJECTIVE_SQUARED_LOG ? 0 : -1, 3), error = fabs(m - c.target);
        if (error < 2 * STEP || fabs(error - c.loss.slope) < 2 * STEP)
            continue; /* a kink */
        double below = reference(&c, m - STEP), at = reference(&c, m), above = reference(&c, m + STEP);
        Derivatives d = loss_derivatives(&c.loss, objective, 0, m, c.target,
                                         objective == OBJECTIVE_SOFTMAX ? log(2 + exp(m)) : c.latest);
        worst = fmax(worst, gap(d.gradient, (above - below) / (2 * STEP)));
        worst = fmax(worst, gap(d.hessian, used_hessian(objective, (above - 2 * at + below) / (STEP * STEP))));
        uint32_t metric = objective == OBJECTIVE_GAMMA ? METRIC_GAMMA : spec->metric;
        if (spec->family != FAMILY_MULTICLASS)
            worst_metric = fmax(worst_metric, gap(metric_of_output(&c.loss, metric, 0, m, c.target, c.latest),
                                                  at * (metric <= METRIC_RMSLE ? 2 : 1)));
    }
    check(OBJECTIVE_NAMES[objective], worst, 1e-5);
    if (spec->family != FAMILY_MULTICLASS)
        check("its metric is its loss", worst_metric, 1e-9);
}

static double cox_reference(const Member *members)
{
    double loss = 0;
    for (int i = 0; i < ROWS; i++) {
        double at_risk = 0;
        for (int j = 0; j < ROWS; j++)
            at_risk += members[j].target >= members[i].target ? members[j].weight * exp(members[j].margin) : 0;
        loss += members[i].is_event ? members[i].weight * (log(at_risk) - members[i].margin) : 0;
    }
    return loss;
}

static void run(void (*step)(const Work *, size_t, uint32_t), const Work *work, size_t count)
{
    for (size_t i = 0; i < count; i++)
        step(work, i, 0);
}

static void check_cox(void)
{
    Member members[ROWS];
    Span ties[ROWS / 2];
    Derivatives derivatives[ROWS];
    Pair pairs[2 * ROWS], spare[2];
    for (uint32_t i = 0; i < ROWS; i++) {
        uint32_t tie = i / 2;
        members[i] = (Member){uniform(-1, 1), ROWS - tie, (float)uniform(0.5, 2), tie, SIDE_FITTED, i % 3 != 0};
        ties[tie] = (Span){2 * tie, 2 * tie + 2};
    }
    Work work = {.lineup = {ROWS, ROWS / 2, members, ties, NULL, NULL, derivatives},
                 .pairs = pairs,
                 .partial_sums = spare,
                 .count = ROWS};
    Work second = work;
    second.pairs += ROWS;
    run(step_weigh_risks, &work, ROWS);
    run(step_sum_chunk, &work, 1);
    run(step_weigh_events, &work, ROWS);
    run(step_sum_chunk, &second, 1);
    run(step_cox_derivatives, &work, ROWS);
    double worst = 0, at = cox_reference(members);
    for (int i = 0; i < ROWS; i++) {
        members[i].margin -= STEP;
        double below = cox_reference(members);
        members[i].margin += 2 * STEP;
        double above = cox_reference(members);
        members[i].margin -= STEP;
        worst = fmax(worst, gap(derivatives[i].gradient * members[i].weight, (above - below) / (2 * STEP)));
        worst =
            fmax(worst, gap(derivatives[i].hessian * members[i].weight, (above - 2 * at + below) / (STEP * STEP)));
    }
    check("survival:cox", worst, 1e-5);
}

/* The metric of the rows in their order, but with two swapped. NDCG is not yet divided by its ideal. */
static double swapped_metric(Objective objective, const Member *members, int a, int b)
{
    double sum = 0, hits = 0;
    for (int rank = 0; rank < ROWS; rank++) {
        double relevance = members[rank == a ? b : rank == b ? a : rank].target;
        hits += relevance > 0;
        sum += objective == OBJECTIVE_RANK_NDCG ? (pow(2, relevance) - 1) / log2(rank + 2)
               : relevance > 0                  ? hits / (rank + 1)
                                                : 0;
    }
    return objective == OBJECTIVE_RANK_NDCG ? sum : sum / hits;
}

/* A pair's loss is logistic, weighted by what swapping it changes. The weights stay fixed while a margin moves. */
static double pair_losses(Objective objective, const Member *members, double ideal, int row, double move)
{
    double loss = 0;
    for (int other = 0; other < ROWS; other++) {
        double lead = members[row].margin - members[other].margin,
               sign = members[row].target > members[other].target ? 1 : -1;
        double change =
            fabs(swapped_metric(objective, members, row, other) - swapped_metric(objective, members, 0, 0)) / ideal;
        if (members[row].target != members[other].target)
            loss += (objective == OBJECTIVE_RANK_PAIRWISE ? 1 : change) / (fabs(lead) + 0.01) *
                    log1p(exp(-sign * (lead + move)));
    }
    return loss;
}

static void check_ranking(Objective objective)
{
    Member members[ROWS], best[ROWS];
    double ideal[ROWS], discounts[ROWS], worst = 0;
    uint32_t order[ROWS];
    Derivatives derivatives[ROWS];
    Pair pairs[ROWS];
    Key strengths[ROWS];
    for (uint32_t i = 0; i < ROWS; i++) {
        uint32_t falling = 3 - i / 3;
        members[i] = (Member){2 - i * 0.3, (i * 7 + 1) % 4, 1, 0, SIDE_FITTED, 0};
        ideal[i] = best[i].target = falling;
        discounts[i] = 1 / log2(i + 2);
        order[i] = i;
    }
    Work work = {.grower.loss.objective = objective,
                 .lineup = {ROWS, 1, members, &(Span){0, ROWS}, ideal, discounts, derivatives},
                 .sorting = {.spare_keys = strengths, .values = order},
                 .pairs = pairs};
    run(step_survey_group, &work, 1);
    run(step_sum_lambdas, &work, ROWS);
    double scale = objective == OBJECTIVE_RANK_NDCG ? swapped_metric(objective, best, 0, 0) : 1;
    for (int i = 0; i < ROWS; i++) {
        double below = pair_losses(objective, members, scale, i, -STEP),
               at = pair_losses(objective, members, scale, i, 0);
        double above = pair_losses(objective, members, scale, i, STEP);
        worst = fmax(worst, gap(derivatives[i].gradient, (above - below) / (2 * STEP)));
        worst = fmax(worst, gap(derivatives[i].hessian, 2 * (above - 2 * at + below) / (STEP * STEP)));
    }
    check(OBJECTIVE_NAMES[objective], worst, 1e-5);
}

static void check_elementary(void)
{
    double worst = 0;
    for (int trial = 0; trial < 100000; trial++) {
        double x = uniform(-690, 690) * (trial % 2 ? 1 : 1e-3), z = uniform(-30, 30);
        worst = fmax(worst, fmax(fabs(exact_exp(x) / exp(x) - 1), gap(exact_log(exp(x)), x)));
        worst = fmax(
            worst,
            fabs(tail_at(DISTRIBUTION_NORMAL, z, true).above / (double)survives(DISTRIBUTION_NORMAL, z) - 1) / 1e4);
    }
    check("exp, log and the normal tail", worst, 1e-15);
}

/* Every day of 1,200 years, at a time that moves through the day. */
static void check_calendar(void)
{
    double wrong = 0;
    for (int32_t day = -200000; day < 240000; day++) {
        int64_t second = day * 86400LL + (day + 200000) % 86400;
        struct tm parts;
        gmtime_r(&(time_t){946684800 + second}, &parts);
        const int wanted[] = {[DERIVED_WEEKDAY] = (parts.tm_wday + 6) % 7 + 1,
                              [DERIVED_DAY_OF_MONTH] = parts.tm_mday,
                              [DERIVED_MONTH] = parts.tm_mon + 1,
                              [DERIVED_WEEK_OF_YEAR] = parts.tm_yday / 7 + 1,
                              [DERIVED_TIME_OF_DAY] = (parts.tm_hour * 60 + parts.tm_min) / MINUTES_PER_SLOT + 1};
        for (Derivation part = DERIVED_WEEKDAY; part <= DERIVED_TIME_OF_DAY; part++) {
            wrong += calendar_part(part, DOMAIN_TIMESTAMP, key_of_int64(second * 1000000)) != (Key)wanted[part];
            wrong += part < DERIVED_TIME_OF_DAY &&
                     calendar_part(part, DOMAIN_DATE, key_of_int32(day)) != (Key)wanted[part];
        }
    }
    check("the calendar", wrong, 1);
}

int main(void)
{
    for (Objective objective = OBJECTIVE_SQUARED; objective <= OBJECTIVE_ONE_AGAINST_ALL; objective++)
        check_objective(objective, DISTRIBUTION_NORMAL);
    for (Distribution distribution = DISTRIBUTION_NORMAL; distribution <= DISTRIBUTION_EXTREME; distribution++)
        check_objective(OBJECTIVE_AFT, distribution);
    for (Objective objective = OBJECTIVE_RANK_NDCG; objective <= OBJECTIVE_RANK_PAIRWISE; objective++)
        check_ranking(objective);
    check_cox();
    check_elementary();
    check_calendar();
    printf("1..%d\n", tests);
    return failures > 0;
}
