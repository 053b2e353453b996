/*
 * Trees with a limit on their leaves still grow a level at a time. After each level the host plays best-first
 * growth through on what is known, and splits only the nodes that it reaches: any that the finished tree has is
 * among them. Splits that later ones crowd out are pruned at the end, which leaves exactly the best-first tree.
 */
#include "boost/booster.h"

typedef struct ChosenNode {
    double gain;
    uint32_t depth, first_child;
    bool has_split, is_kept;
} ChosenNode;

typedef struct Frontier {
    const ChosenNode *nodes;
    bool by_depth;
    uint32_t *heap, count;
} Frontier;

static bool comes_first(const Frontier *frontier, uint32_t a, uint32_t b)
{
    const ChosenNode *x = &frontier->nodes[a], *y = &frontier->nodes[b];
    if (frontier->by_depth && x->depth != y->depth)
        return x->depth < y->depth;
    return gain_is_better(x->gain, a, y->gain, b);
}

static void push(Frontier *frontier, uint32_t node)
{
    if (!frontier->nodes[node].has_split)
        return;
    uint32_t at = frontier->count++;
    for (; at && comes_first(frontier, node, frontier->heap[(at - 1) / 2]); at = (at - 1) / 2)
        frontier->heap[at] = frontier->heap[(at - 1) / 2];
    frontier->heap[at] = node;
}

static uint32_t pop(Frontier *frontier)
{
    uint32_t *heap = frontier->heap, first = heap[0], last = heap[--frontier->count], at = 0;
    for (uint32_t child; (child = 2 * at + 1) < frontier->count; at = child) {
        child += child + 1 < frontier->count && comes_first(frontier, heap[child + 1], heap[child]);
        if (!comes_first(frontier, heap[child], last))
            break;
        heap[at] = heap[child];
    }
    heap[at] = last;
    return first;
}

static void keep_best(ChosenTree *tree, const Options *options)
{
    ChosenNode *nodes = BUFFER_ITEMS(&tree->nodes, ChosenNode);
    size_t count = BUFFER_COUNT(&tree->nodes, ChosenNode);
    for (size_t n = 0; n < count; n++)
        nodes[n].is_kept = nodes[n].has_split && !options->max_leaves;
    Frontier frontier = {nodes, options->grow_policy == GROW_BY_DEPTH, GBM_NEW(uint32_t, count), 0};
    push(&frontier, 0);
    for (int64_t leaves = 1; leaves < options->max_leaves && frontier.count; leaves++) {
        ChosenNode *node = &nodes[pop(&frontier)];
        node->is_kept = true;
        for (uint32_t odd = 0; node->first_child && odd < 2; odd++)
            push(&frontier, node->first_child + odd);
    }
    gbm_free(frontier.heap);
}

static void add_pair(ChosenTree *tree, uint32_t depth)
{
    for (int odd = 0; odd < 2; odd++)
        *BUFFER_PUSH(&tree->nodes, ChosenNode) = (ChosenNode){.depth = depth};
}

void choose_roots(Booster *booster)
{
    for (ChosenTree *tree = booster->chosen; tree < booster->chosen + booster->work.grower.outputs; tree++) {
        tree->nodes.size = 0;
        add_pair(tree, 0);
        tree->level = (Span){0, 1};
    }
}

/* Gives the level's kept splits their pairs, in order, and returns how many. */
static uint32_t choose_tree(ChosenTree *tree, const Split *choices, const Options *options, uint32_t *pairs)
{
    Span level = tree->level;
    for (uint32_t n = level.begin; n < level.end; n++) {
        BUFFER_ITEMS(&tree->nodes, ChosenNode)[n].has_split = choices[n - level.begin].kind != SPLIT_NONE;
        BUFFER_ITEMS(&tree->nodes, ChosenNode)[n].gain = choices[n - level.begin].gain;
    }
    keep_best(tree, options);
    uint32_t next = (uint32_t)BUFFER_COUNT(&tree->nodes, ChosenNode), count = 0;
    for (uint32_t n = level.begin; n < level.end; n++) {
        ChosenNode *node = BUFFER_ITEMS(&tree->nodes, ChosenNode) + n;
        if (!node->is_kept)
            continue;
        node->first_child = next + 2 * count;
        pairs[n - level.begin] = count++;
        add_pair(tree, node->depth + 1);
    }
    tree->level = (Span){next, next + 2 * count};
    return count;
}

static void send_numbers(Booster *booster, Step step, uint32_t *numbers, uint32_t per_tree)
{
    size_t count = (size_t)booster->work.grower.outputs * per_tree;
    booster->device->post(booster->numbers, numbers, count * sizeof *numbers);
    booster->work.numbers = booster->numbers;
    booster->work.node_bound = per_tree;
    run_step(booster, step, count);
    gbm_free(numbers);
}

uint32_t choose_level(Booster *booster, Level level)
{
    const Grower *grower = &booster->work.grower;
    uint32_t width = level.depth ? 2 * level.pairs : 1, most = 0;
    size_t count = (size_t)grower->outputs * width;
    uint32_t *pairs = memset(GBM_NEW(uint32_t, count), 0xff, count * sizeof *pairs);
    Split *choices = GBM_NEW(Split, width);
    for (uint32_t k = 0; k < grower->outputs; k++) {
        ChosenTree *tree = &booster->chosen[k];
        booster->device->download(choices, grower->choices + node_index(grower, k, tree->level.begin),
                                  (tree->level.end - tree->level.begin) * sizeof *choices);
        uint32_t taken = choose_tree(tree, choices, booster->options, pairs + (size_t)k * width);
        most = GBM_MAX(most, taken);
    }
    gbm_free(choices);
    booster->work.level = level;
    send_numbers(booster, STEP_commit_choices, pairs, width);
    return most;
}

void prune_trees(Booster *booster, uint32_t node_bound)
{
    size_t count = (size_t)booster->work.grower.outputs * node_bound;
    uint32_t *all = memset(GBM_NEW(uint32_t, count), 0xff, count * sizeof *all);
    for (uint32_t k = 0; k < booster->work.grower.outputs; k++) {
        const ChosenNode *nodes = BUFFER_ITEMS(&booster->chosen[k].nodes, ChosenNode);
        uint32_t *owners = all + (size_t)k * node_bound;
        for (uint32_t n = 0; n < BUFFER_COUNT(&booster->chosen[k].nodes, ChosenNode); n += n ? 1 : 2) {
            if (owners[n] == NO_OWNER && !nodes[n].is_kept)
                owners[n] = n;
            if (nodes[n].first_child)
                owners[nodes[n].first_child] = owners[nodes[n].first_child + 1] = owners[n];
        }
    }
    send_numbers(booster, STEP_prune, all, node_bound);
}
