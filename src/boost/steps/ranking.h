/* LambdaRank and its metrics. Sorting the lineup by group and falling score leaves each group where it was. */
#pragma once

#include "boost/steps/work.h"

/* A pair counts if one of its rows is among so many at the top, as in XGBoost. */
#define PAIRED_RANKS 32

/* The index is a position. The sort is stable, so equal scores keep the order of their hashes. */
GBM_INLINE void step_key_by_score(const Work *w, size_t i, uint32_t copy)
{
    const Member *member = &w->lineup.members[i];
    w->sorting.keys[i] = (Key)member->block << 32 | ~key_of_float((float)member->margin);
    w->sorting.values[i] = (uint32_t)i;
}

GBM_INLINE const Member *ranked_member(const Work *w, size_t place)
{
    return &w->lineup.members[w->sorting.values[place]];
}

GBM_INLINE double relevance_gain(double relevance)
{
    return relevance == (int)relevance ? power_of_two((int)relevance) - 1
                                       : exact_exp(relevance * (LN2_HIGH + LN2_LOW)) - 1;
}

GBM_INLINE double ideal_gain(const Work *w, Span group, uint32_t ranks)
{
    double sum = 0;
    for (uint32_t rank = 0; rank < GBM_MIN(ranks, group.end - group.begin); rank++)
        sum += relevance_gain(w->lineup.ideal[group.begin + rank]) * w->lineup.discounts[rank];
    return sum;
}

/*
 * The index is a group. Leaves in `pairs` the relevant rows so far and the sum of their 1 / rank; or the ideal
 * gain.
 */
GBM_INLINE void step_survey_group(const Work *w, size_t i, uint32_t copy)
{
    Span group = w->lineup.blocks[i];
    Pair sums = {0, 0};
    if (w->grower.loss.objective != OBJECTIVE_RANK_MAP) {
        w->pairs[group.begin].first = ideal_gain(w, group, PAIRED_RANKS);
        return;
    }
    for (uint32_t place = group.begin; place < group.end; place++) {
        if (ranked_member(w, place)->target > 0)
            sums = make_pair(sums.first + 1, sums.second + 1.0 / (place - group.begin + 1));
        w->pairs[place] = sums;
    }
}

/* How much the metric changes if the rows at two places swap. `above` is the better ranked. */
GBM_INLINE double swap_change(const Work *w, Span group, uint32_t above, uint32_t below)
{
    double upper = ranked_member(w, above)->target, lower = ranked_member(w, below)->target;
    if (w->grower.loss.objective == OBJECTIVE_RANK_PAIRWISE)
        return 1;
    if (w->grower.loss.objective == OBJECTIVE_RANK_NDCG)
        return fabs(relevance_gain(upper) - relevance_gain(lower)) / w->pairs[group.begin].first *
               (w->lineup.discounts[above - group.begin] - w->lineup.discounts[below - group.begin]);
    if ((upper > 0) == (lower > 0))
        return 0;
    double hits_above = w->pairs[above].first + (upper > 0 ? 0 : 1),
           between = w->pairs[below - 1].second - w->pairs[above].second;
    return fabs(hits_above / (above - group.begin + 1) - w->pairs[below].first / (below - group.begin + 1) +
                between) /
           w->pairs[group.end - 1].first;
}

/* The index is a place in the ranking. Each row sums its own pairs, in a fixed order. */
GBM_INLINE void step_sum_lambdas(const Work *w, size_t i, uint32_t copy)
{
    const Member *own = ranked_member(w, i);
    Span group = w->lineup.blocks[own->block];
    uint32_t place = (uint32_t)i, end = place - group.begin < PAIRED_RANKS ? group.end : group.begin + PAIRED_RANKS;
    bool scores_differ = ranked_member(w, group.begin)->margin != ranked_member(w, group.end - 1)->margin;
    Derivatives sum = {0, 0};
    double strength = 0;
    for (uint32_t other_place = group.begin; other_place < end; other_place++) {
        const Member *other = ranked_member(w, other_place);
        if (other->target == own->target)
            continue;
        double sign = own->target > other->target ? 1 : -1, lead = sign * (own->margin - other->margin);
        double change = swap_change(w, group, GBM_MIN(place, other_place), GBM_MAX(place, other_place));
        change /= scores_differ ? fabs(lead) + 0.01 : 1;
        double wrong, right = exact_sigmoid(lead, &wrong);
        sum.gradient -= sign * wrong * change;
        sum.hessian += 2 * right * wrong * change;
        strength += wrong * change;
    }
    w->lineup.derivatives[w->sorting.values[i]] = sum;
    w->sorting.spare_keys[i] = bits_of_double(strength);
}

/* The index is a group. Damps it by the log of its strength, so that no group dominates. */
GBM_INLINE void step_damp_group(const Work *w, size_t i, uint32_t copy)
{
    Span group = w->lineup.blocks[i];
    double strength = 0;
    for (uint32_t place = group.begin; place < group.end; place++)
        strength += double_of_bits(w->sorting.spare_keys[place]);
    double factor = strength > 1e-12 ? exact_log(1 + strength) / (LN2_HIGH + LN2_LOW) / strength : 1;
    for (Derivatives *d = w->lineup.derivatives + group.begin; d < w->lineup.derivatives + group.end; d++)
        *d = make_derivatives(d->gradient * factor, d->hessian * factor);
}

/* The index is a group. One with nothing relevant scores 1. It weighs what its first row does. */
GBM_INLINE void step_measure_group(const Work *w, size_t i, uint32_t copy)
{
    Span group = w->lineup.blocks[i];
    const Member *first = &w->lineup.members[group.begin];
    Metric metric = w->one_series.metric;
    if ((first->side == SIDE_HELD_OUT) != (w->one_series.side == SIDE_HELD_OUT))
        return;
    uint32_t size = group.end - group.begin, ranks = metric.at ? GBM_MIN(metric.at, size) : size;
    double sum = 0, hits = 0, best = 0;
    for (uint32_t rank = 0; rank < ranks; rank++) {
        double relevance = ranked_member(w, group.begin + rank)->target;
        if (metric.kind == METRIC_NDCG)
            sum += relevance_gain(relevance) * w->lineup.discounts[rank];
        else if (relevance > 0)
            sum += ++hits / (rank + 1);
        best += w->lineup.ideal[group.begin + rank] > 0;
    }
    best = metric.kind == METRIC_NDCG ? ideal_gain(w, group, ranks) : best;
    total_add(&w->totals[0], copy, (best > 0 ? sum / best : 1) * first->weight);
    total_add(&w->totals[1], copy, first->weight);
}
