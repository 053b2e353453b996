/* The step that copies sampled columns into the groups. */
#pragma once

#include "boost/steps/work.h"

#define REGROUPED_ROWS 4

/* The index is group * (pitch / REGROUPED_ROWS) + a run of so many rows. */
GBM_INLINE void step_regroup(const Work *w, size_t i, uint32_t copy)
{
    const Page *page = &w->page;
    size_t runs = page->pitch / REGROUPED_ROWS;
    uint32_t group = (uint32_t)(i / runs), row = (uint32_t)(i % runs) * REGROUPED_ROWS;
    Span lanes = group_lanes(w->grower.lane_count, group);
    struct __attribute__((aligned(16))) {
        uint32_t words[REGROUPED_ROWS][GROUP_WIDTH / 4];
    } rows = {};
    GBM_UNROLL
    for (uint32_t lane = 0; lane < GROUP_WIDTH; lane++) {
        uint32_t bins = lanes.begin + lane < lanes.end
                            ? *(const uint32_t *)(page->columns +
                                                  w->grower.lanes[lanes.begin + lane].offset * page->pitch + row)
                            : 0;
        for (uint32_t r = 0; r < REGROUPED_ROWS; r++)
            rows.words[r][lane / 4] |= (bins >> 8 * r & 0xff) << 8 * (lane % 4);
    }
    *(__typeof__(rows) *)group_row(page, group, row) = rows;
}
