/* Steps that choose one split for a whole level. Categories keep the order that they have at the root. */
#pragma once

#include "boost/steps/work.h"

GBM_INLINE Span feature_candidates(const Storage *storage, uint32_t feature)
{
    const Place *place = &storage->places[feature];
    uint32_t first =
        place->is_categorical ? storage->cells + (place->is_categorical - 1) * CATEGORY_BUCKETS : place->first_cell;
    Span span = {first, first + (place->is_categorical ? CATEGORY_BUCKETS : place->bins)};
    return span;
}

GBM_INLINE Sums *node_lefts(const Work *w, uint32_t output, uint32_t number)
{
    return w->symmetry.lefts + ((size_t)output * w->grower.slots + number) * w->symmetry.candidates;
}

GBM_INLINE void order_categories(const Work *w, uint32_t output, uint32_t feature, const Sums *cells)
{
    const Place *place = &w->grower.storage.places[feature];
    uint8_t *buckets = w->symmetry.buckets + (size_t)output * w->grower.storage.cells + place->first_cell;
    Sums total = tree_nodes(&w->grower, output)->total;
    double smoothing = category_smoothing(&w->grower, output), lowest = 1e300, highest = -1e300;
    for (uint32_t code = 1; code < place->bins; code++)
        if (cells[code].h) {
            double effect = category_effect(cells[code], total, smoothing);
            lowest = GBM_MIN(lowest, effect);
            highest = GBM_MAX(highest, effect);
        }
    CategoryOrder order = category_order(lowest, highest);
    uint32_t in_buckets[CATEGORY_BUCKETS] = {}, present = 0;
    for (uint32_t code = 0; code < place->bins; code++) {
        buckets[code] =
            (uint8_t)(code && cells[code].h ? category_bucket(order, category_effect(cells[code], total, smoothing))
                                            : 0);
        in_buckets[buckets[code]]++;
        present += buckets[code] > 0;
    }
    CategoryCounts counts = category_counts(&w->grower, output, feature, in_buckets, present,
                                            present ? category_bucket(order, highest) : 0);
    double *charges = w->symmetry.charges + (size_t)output * w->symmetry.candidates +
                      feature_candidates(&w->grower.storage, feature).begin;
    for (uint32_t b = 0, on_left = 0; b < CATEGORY_BUCKETS; b++)
        charges[b] = category_charge(&counts, on_left += b ? in_buckets[b] : 0);
}

/* The index is (output * node_bound + the node's place in its level) * features + feature. */
GBM_INLINE void step_sum_lefts(const Work *w, size_t i, uint32_t copy)
{
    const Grower *grower = &w->grower;
    uint32_t feature = (uint32_t)(i % grower->storage.feature_count),
             index = (uint32_t)(i / grower->storage.feature_count);
    uint32_t output = index / w->node_bound;
    Span level = level_nodes(grower, output, w->level), span = feature_candidates(&grower->storage, feature);
    uint32_t node = level.begin + index % w->node_bound;
    if (node >= level.end)
        return;
    const Place place = grower->storage.places[feature];
    Sums *__restrict__ cells = node_histogram(grower, output, w->level, level, node) + place.first_cell;
    Sums *__restrict__ lefts = node_lefts(w, output, node - level.begin) + span.begin;
    const Sums *__restrict__ sibling = node_subtrahend(grower, output, w->level, level, node);
    Sums rest = tree_nodes(grower, output)[node].total, left = {0, 0};
    // NOLINTBEGIN(clang-analyzer-core.NullDereference): a NULL sibling does not mean that there are no histograms
    for (uint32_t b = 0; b < place.bins; b++) {
        if (sibling)
            cells[b] = sums_subtract(cells[b], sibling[place.first_cell + b]);
        rest = b == place.default_bin ? rest : sums_subtract(rest, cells[b]);
    }
    if (place.is_categorical) {
        if (w->level.depth == 0)
            order_categories(w, output, feature, cells);
        memset(lefts, 0, CATEGORY_BUCKETS * sizeof *lefts);
        for (uint32_t code = 0; code < place.bins; code++) {
            Sums *bucket =
                &lefts[w->symmetry.buckets[(size_t)output * grower->storage.cells + place.first_cell + code]];
            *bucket = sums_add(*bucket, cells[code]);
        }
    }
    // NOLINTEND(clang-analyzer-core.NullDereference)
    for (uint32_t b = 0; b < span.end - span.begin; b++) {
        Sums cell = place.is_categorical ? lefts[b] : b == place.default_bin ? rest : cells[b];
        lefts[b] = b ? left = sums_add(left, cell) : cell;
    }
}

/* What one node makes of a candidate. It has no kind if the node may not take it. */
GBM_INLINE Split node_verdict(const Work *w, uint32_t output, Span level, uint32_t node, uint32_t feature,
                              uint32_t rule, bool missing_goes_right)
{
    const Grower *grower = &w->grower;
    const GrowNode *grown = &tree_nodes(grower, output)[node];
    const Sums *lefts =
        node_lefts(w, output, node - level.begin) + feature_candidates(&grower->storage, feature).begin;
    Split split = no_split();
    if (!grown->total.h || !node_may_use(grower, output, w->level.depth, grown, feature))
        return split;
    Search search = begin_search(grower, &grower->trees[output], grown, lefts[0], feature);
    Sums left = sums_add(rule ? lefts[rule] : make_sums(0, 0), missing_goes_right ? make_sums(0, 0) : lefts[0]);
    consider_split(&search,
                   grower->storage.places[feature].is_categorical ? SPLIT_ORDERED_CATEGORIES : SPLIT_THRESHOLD,
                   rule, left, missing_goes_right, &split);
    return split;
}

/* The index is (output * candidates + candidate) * 2 + whether missing rows go right. */
GBM_INLINE void step_sum_gains(const Work *w, size_t i, uint32_t copy)
{
    uint32_t output = (uint32_t)(i / 2 / w->symmetry.candidates),
             candidate = (uint32_t)(i / 2 % w->symmetry.candidates);
    uint32_t feature = w->symmetry.features[candidate];
    if (feature == NO_FEATURE)
        return;
    uint32_t rule = candidate - feature_candidates(&w->grower.storage, feature).begin;
    Span level = level_nodes(&w->grower, output, w->level);
    double gain = -w->symmetry.charges[i / 2];
    for (uint32_t node = level.begin; node < level.end; node++)
        gain += node_verdict(w, output, level, node, feature, rule, i & 1).gain;
    *(i & 1 ? &w->symmetry.gains[i / 2].second : &w->symmetry.gains[i / 2].first) = gain;
}

/* The index is output * features + feature. */
GBM_INLINE void step_best_of_feature(const Work *w, size_t i, uint32_t copy)
{
    uint32_t features = w->grower.storage.feature_count;
    Span span = feature_candidates(&w->grower.storage, (uint32_t)(i % features));
    const Pair *gains = w->symmetry.gains + i / features * w->symmetry.candidates + span.begin;
    Split best = no_split();
    best.feature = (uint32_t)(i % features);
    for (uint32_t rule = 0; rule < span.end - span.begin; rule++)
        if (GBM_MAX(gains[rule].first, gains[rule].second) > best.gain) {
            best.kind = SPLIT_THRESHOLD;
            best.rule = rule;
            best.missing_goes_right = gains[rule].second > gains[rule].first;
            best.gain = GBM_MAX(gains[rule].first, gains[rule].second);
        }
    w->symmetry.best[i] = best;
}

/* The index is an output. */
GBM_INLINE void step_best_of_level(const Work *w, size_t output, uint32_t copy)
{
    Split *splits = w->symmetry.best + output * w->grower.storage.feature_count;
    uint32_t best = 0;
    for (uint32_t f = 1; f < w->grower.storage.feature_count; f++)
        best = splits[f].gain > splits[best].gain ? f : best;
    splits[0] = splits[best];
}

/* The index is output * node_bound + the node's place in its level. */
GBM_INLINE void step_choose_alike(const Work *w, size_t i, uint32_t copy)
{
    const Grower *grower = &w->grower;
    uint32_t output = (uint32_t)(i / w->node_bound);
    Span level = level_nodes(grower, output, w->level);
    uint32_t node = level.begin + (uint32_t)(i % w->node_bound);
    const Split *best = &w->symmetry.best[(size_t)output * grower->storage.feature_count];
    if (node >= level.end || !tree_nodes(grower, output)[node].total.h ||
        !split_is_worthwhile(&grower->trees[output], best))
        return;
    Split split = node_verdict(w, output, level, node, best->feature, best->rule, best->missing_goes_right);
    if (split.kind == SPLIT_NONE) {
        split.kind = SPLIT_PASS;
        split.left = tree_nodes(grower, output)[node].total;
    }
    grower->choices[node_index(grower, output, node)] = split;
    if (!split_has_set(&split))
        return;
    const Place *place = &grower->storage.places[split.feature];
    const uint8_t *buckets = w->symmetry.buckets + (size_t)output * grower->storage.cells + place->first_cell;
    for (uint32_t first = 0; first < place->bins; first += 32) {
        uint32_t word = 0;
        for (uint32_t code = first; code < GBM_MIN(first + 32, place->bins); code++)
            word |= (uint32_t)(buckets[code] && (buckets[code] > split.rule) != split.missing_goes_right)
                    << code % 32;
        node_set(grower, output, node)[first / 32] = word;
    }
}
