#include "boost/archive.h"

#define ARCHIVE_BYTES (2 * MIB)
#define MOST_WAITING_ROUNDS 32

/* Rounds that wait cannot be cancelled, so together they visit at most so many rows. */
#define MOST_WAITING_ROWS (1U << 27)

static size_t set_words_per_tree(const Grower *grower)
{
    return (size_t)grower->max_nodes * grower->set_words;
}

static void *host_copy(const Store *store, void *device_memory, size_t size)
{
    return store->device->is_host ? device_memory : gbm_alloc(size);
}

Archive archive_create(Store *store, const Model *model, const Grower *grower, uint32_t rounds)
{
    size_t node_bytes = grower->max_nodes * sizeof(GrowNode),
           set_bytes = set_words_per_tree(grower) * sizeof(uint32_t);
    size_t capacity = GBM_MIN(
        ARCHIVE_BYTES / ((sizeof(TreeState) + node_bytes + set_bytes) * grower->outputs),
        MOST_WAITING_ROWS / (grower->rows * grower->outputs * (group_count(grower->storage.byte_columns) + 1)));
    capacity = store->device->is_host ? 1 : GBM_CLAMP(capacity, 1, GBM_MIN(rounds, MOST_WAITING_ROUNDS));
    size_t trees = capacity * grower->outputs;
    Archive archive = {.store = store, .model = model, .capacity = (uint32_t)capacity};
    archive.states = store_zeros(store, trees * sizeof(TreeState));
    archive.nodes = store_zeros(store, trees * node_bytes);
    archive.sets = store_zeros(store, trees * set_bytes);
    archive.host_states = host_copy(store, archive.states, trees * sizeof(TreeState));
    archive.host_nodes = host_copy(store, archive.nodes, trees * node_bytes);
    archive.host_sets = host_copy(store, archive.sets, trees * set_bytes);
    return archive;
}

void archive_next_round(Archive *archive, Grower *grower)
{
    size_t tree = (size_t)archive->rounds++ * grower->outputs;
    grower->trees = archive->states + tree;
    grower->nodes = archive->nodes + tree * grower->max_nodes;
    grower->sets = archive->sets + tree * set_words_per_tree(grower);
}

void archive_download(Archive *archive, const Grower *grower)
{
    const Device *device = archive->store->device;
    if (device->is_host)
        return;
    size_t trees = (size_t)archive->rounds * grower->outputs, words = set_words_per_tree(grower);
    device->download(archive->host_states, archive->states, trees * sizeof(TreeState));
    /* Room for deep trees stays mostly empty, so there only what was used is copied. */
    bool is_roomy = grower->max_nodes * sizeof(GrowNode) + words * sizeof(uint32_t) > 256 * KIB;
    for (size_t t = 0; t < (is_roomy ? trees : 1); t++) {
        size_t nodes = is_roomy ? tree_node_count(&archive->host_states[t]) : trees * grower->max_nodes;
        device->download(archive->host_nodes + t * grower->max_nodes, archive->nodes + t * grower->max_nodes,
                         nodes * sizeof(GrowNode));
        device->download(archive->host_sets + t * words, archive->sets + t * words,
                         nodes * grower->set_words * sizeof(uint32_t));
    }
}

/* `grown` is the grower as seen from the host, with `output` counting through all waiting trees. */
static Tree take_tree(const Model *model, const Grower *grown, uint32_t output)
{
    const TreeState *state = &grown->trees[output];
    const GrowNode *nodes = tree_nodes(grown, output);
    uint32_t room = tree_node_count(state), *order = GBM_NEW(uint32_t, room);
    Tree tree = {.output = output % grown->outputs, .node_count = 1, .weight = 1, .nodes = GBM_NEW(TreeNode, room)};
    for (uint32_t n = 0; n < tree.node_count; n++) {
        while (nodes[order[n]].first_child && nodes[order[n]].kind == NODE_LEAF)
            order[n] = nodes[order[n]].first_child + nodes[order[n]].right_is_first;
        const GrowNode *from = &nodes[order[n]];
        TreeNode *node = &tree.nodes[n];
        if (!from->first_child) {
            node->value = from->value;
            node->cover = (double)from->precise.h * (grown->h_unit / state->h_scale.precise);
            continue;
        }
        *node = (TreeNode){.kind = from->kind,
                           .feature = from->feature,
                           .rule = from->rule,
                           .value = from->gain * (state->g_unit / state->h_unit * state->g_unit)};
        if (!node_has_set(node) && node->rule > model->features[node->feature].key_count)
            gbm_fail(SQLSTATE_PROTOCOL, NULL, "the engine received rows that do not add up");
        if (node_has_set(node))
            node_take_set(node, node_set(grown, output, order[n]), model->features[from->feature].key_count);
        order[tree.node_count++] = from->first_child + from->right_is_first;
        order[tree.node_count++] = from->first_child + !from->right_is_first;
    }
    for (uint32_t n = tree.node_count, children = tree.node_count; n-- > 0;)
        if (tree.nodes[n].kind != NODE_LEAF) {
            children -= 2;
            tree.nodes[n].cover = tree.nodes[children].cover + tree.nodes[children + 1].cover;
        }
    gbm_free(order);
    return tree;
}

void archive_finish(Archive *archive, const Grower *grower)
{
    Grower grown = *grower;
    grown.trees = archive->host_states;
    grown.nodes = archive->host_nodes;
    grown.sets = archive->host_sets;
    for (uint32_t t = 0; t < archive->fetched * grower->outputs; t++) {
        Tree tree = take_tree(archive->model, &grown, t);
        *BUFFER_PUSH(&archive->trees, Tree) = tree;
    }
    archive->fetched = 0;
}

void archive_collect(Archive *archive, const Grower *grower)
{
    archive_finish(archive, grower);
    archive_download(archive, grower);
    archive->fetched = archive->rounds;
    archive->rounds = 0;
    if (archive->store->device->is_host)
        archive_finish(archive, grower);
}
