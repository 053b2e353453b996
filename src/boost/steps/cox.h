/*
 * Cox's partial likelihood, with Breslow's treatment of ties. The index is a position; times fall along the
 * lineup.
 */
#pragma once

#include "boost/steps/work.h"

GBM_INLINE double member_risk(const Member *member)
{
    return exact_exp(GBM_CLAMP(member->margin, -100, 100));
}

GBM_INLINE bool member_is_fitted(const Work *w, const Member *member)
{
    return w->grower.fits_all_rows || member->side < SIDE_HELD_OUT;
}

/* Fitted and held-out rows are at risk apart. A running sum of `pairs` follows. */
GBM_INLINE void step_weigh_risks(const Work *w, size_t i, uint32_t copy)
{
    const Member *member = &w->lineup.members[i];
    double risk = member_risk(member) * member->weight;
    w->pairs[i] = member_is_fitted(w, member) ? make_pair(risk, 0) : make_pair(0, risk);
}

GBM_INLINE double risk_set(const Work *w, const Member *member)
{
    Pair at_risk = w->pairs[w->lineup.blocks[member->block].end - 1];
    return GBM_MAX(member_is_fitted(w, member) ? at_risk.first : at_risk.second, 1e-100);
}

/* Writes backwards into the second half of `pairs`, whose running sum then goes forward in time. */
GBM_INLINE void step_weigh_events(const Work *w, size_t i, uint32_t copy)
{
    const Member *member = &w->lineup.members[i];
    double at_risk = risk_set(w, member),
           hazard = member->is_event && member_is_fitted(w, member) ? member->weight / at_risk : 0;
    w->pairs[2 * (size_t)w->lineup.count - 1 - i] = make_pair(hazard, hazard / at_risk);
}

GBM_INLINE void step_cox_derivatives(const Work *w, size_t i, uint32_t copy)
{
    const Member *member = &w->lineup.members[i];
    Pair hazard = w->pairs[2 * (size_t)w->lineup.count - 1 - w->lineup.blocks[member->block].begin];
    double risk = member_risk(member);
    w->lineup.derivatives[i] = make_derivatives(risk * hazard.first - member->is_event,
                                                risk * (hazard.first - risk * member->weight * hazard.second));
}

/* h_unit undoes the scaling of the weights, which would otherwise shift the logarithm. */
GBM_INLINE void step_measure_cox(const Work *w, size_t i, uint32_t copy)
{
    const Member *member = &w->lineup.members[i];
    if (!member->is_event || member->side == SIDE_LATER ||
        member_is_fitted(w, member) == (w->one_series.side == SIDE_HELD_OUT))
        return;
    total_add(&w->totals[0], copy,
              member->weight * exact_log(risk_set(w, member) * w->grower.h_unit / member_risk(member)));
    total_add(&w->totals[1], copy, member->weight);
}
