/* A model's bytes. One walk over the model both writes and reads them, so the two cannot drift apart. */
#include "model/bounds.h"
#include "model/model.h"

static const char MAGIC[4] = {'P', 'G', 'B', 'M'};

typedef struct Codec {
    bool is_reading;
    ByteBuffer written;
    const char *next, *end;
} Codec;

void model_damaged(const char *what)
{
    gbm_fail(SQLSTATE_BAD_MODEL, "Pass the bytes exactly as gbm_fit or gbm_model returned them.",
             "the model is damaged: %s", what);
}

static void expect_bytes(const Codec *codec, size_t size)
{
    if (size > (size_t)(codec->end - codec->next))
        model_damaged("a part runs past its end");
}

static inline void transfer_bytes(Codec *codec, void *data, size_t size)
{
    if (!codec->is_reading) {
        buffer_append(&codec->written, data, size);
        return;
    }
    expect_bytes(codec, size);
    if (size)
        memcpy(data, codec->next, size);
    codec->next += size;
}

#define TRANSFER(codec, field) transfer_bytes(codec, &(field), sizeof(field))

/*
 * When reading, allocates a list. Each item takes at least `stored` bytes, which bounds what a false count costs.
 */
static void *list_of(const Codec *codec, void *items, size_t count, size_t item_size, size_t stored)
{
    if (!codec->is_reading)
        return items;
    expect_bytes(codec, count * stored);
    return gbm_alloc(count * item_size);
}

static void *transfer_array(Codec *codec, void *items, size_t count, size_t item_size)
{
    items = list_of(codec, items, count, item_size, item_size);
    transfer_bytes(codec, items, count * item_size);
    return items;
}

static void transfer_text(Codec *codec, char **text)
{
    uint32_t length = *text ? (uint32_t)strlen(*text) : 0;
    TRANSFER(codec, length);
    if (codec->is_reading) {
        expect_bytes(codec, length);
        *text = gbm_alloc((size_t)length + 1);
    }
    transfer_bytes(codec, *text, length);
}

static char **transfer_texts(Codec *codec, char **texts, uint32_t count)
{
    texts = list_of(codec, texts, count, sizeof *texts, 4);
    for (uint32_t i = 0; i < count; i++)
        transfer_text(codec, &texts[i]);
    return texts;
}

static void transfer_task(Codec *codec, Model *model)
{
    transfer_text(codec, &model->objective);
    transfer_text(codec, &model->options);
    TRANSFER(codec, model->link);
    TRANSFER(codec, model->rows);
    TRANSFER(codec, model->missing);
    TRANSFER(codec, model->class_count);
    model->classes = transfer_texts(codec, model->classes, model->class_count);
    TRANSFER(codec, model->output_count);
    model->outputs = transfer_texts(codec, model->outputs, model->output_count);
    model->base = transfer_array(codec, model->base, model->output_count, sizeof(double));
}

static void transfer_columns(Codec *codec, Model *model)
{
    TRANSFER(codec, model->column_count);
    model->columns = list_of(codec, model->columns, model->column_count, sizeof(Column), 16);
    for (uint32_t c = 0; c < model->column_count; c++) {
        Column *column = &model->columns[c];
        transfer_text(codec, &column->name);
        transfer_text(codec, &column->type_name);
        TRANSFER(codec, column->role);
        TRANSFER(codec, column->shape);
        TRANSFER(codec, column->domain);
        TRANSFER(codec, column->is_categorical);
        TRANSFER(codec, column->is_imported);
        TRANSFER(codec, column->length);
    }
}

static void transfer_features(Codec *codec, Model *model)
{
    TRANSFER(codec, model->feature_count);
    model->features = list_of(codec, model->features, model->feature_count, sizeof(Feature), 12);
    for (uint32_t f = 0; f < model->feature_count; f++) {
        Feature *feature = &model->features[f];
        TRANSFER(codec, feature->column);
        if (feature->column >= model->column_count)
            model_damaged("a feature has no column");
        const Column *column = &model->columns[feature->column];
        if (column_is_sparse(column)) {
            TRANSFER(codec, feature->sparse_id);
            transfer_text(codec, &feature->sparse_name);
        } else {
            TRANSFER(codec, feature->element);
        }
        TRANSFER(codec, feature->key_count);
        feature->keys = transfer_array(codec, feature->keys, feature->key_count, sizeof(Key));
        if (column->is_categorical)
            feature->levels = transfer_texts(codec, feature->levels, feature->key_count);
    }
}

static void transfer_node(Codec *codec, TreeNode *node)
{
    TRANSFER(codec, node->kind);
    TRANSFER(codec, node->value);
    TRANSFER(codec, node->cover);
    if (node->kind == NODE_LEAF)
        return;
    TRANSFER(codec, node->feature);
    TRANSFER(codec, node->rule);
    if (node_has_set(node))
        node->set = transfer_array(codec, node->set, node->rule, sizeof(uint32_t));
}

static void transfer_trees(Codec *codec, Model *model)
{
    TRANSFER(codec, model->tree_count);
    model->trees = list_of(codec, model->trees, model->tree_count, sizeof(Tree), 16);
    for (uint32_t t = 0; t < model->tree_count; t++) {
        Tree *tree = &model->trees[t];
        TRANSFER(codec, tree->output);
        TRANSFER(codec, tree->weight);
        TRANSFER(codec, tree->node_count);
        tree->nodes = list_of(codec, tree->nodes, tree->node_count, sizeof(TreeNode), 17);
        for (uint32_t n = 0; n < tree->node_count; n++)
            transfer_node(codec, &tree->nodes[n]);
    }
}

static void transfer_history(Codec *codec, Model *model)
{
    TRANSFER(codec, model->rounds);
    TRANSFER(codec, model->curve_count);
    model->curves = list_of(codec, model->curves, model->curve_count, sizeof(Curve), 9);
    for (uint32_t c = 0; c < model->curve_count; c++) {
        Curve *curve = &model->curves[c];
        transfer_text(codec, &curve->metric);
        TRANSFER(codec, curve->is_held_out);
        TRANSFER(codec, curve->constant);
        TRANSFER(codec, curve->rounds);
        curve->values = transfer_array(codec, curve->values, curve->rounds, sizeof(double));
    }
}

static void transfer_profiles(Codec *codec, Model *model)
{
    for (uint32_t f = 0; model->rows && f < model->feature_count; f++) {
        Profile *profile = &model->features[f].profile;
        TRANSFER(codec, profile->key_count);
        if (profile->key_count > PROFILE_BINS - 2)
            model_damaged("a profile has too many bins");
        profile->keys = transfer_array(codec, profile->keys, profile->key_count, sizeof(Key));
        profile->shares = transfer_array(codec, profile->shares, profile->key_count + 2, sizeof(double));
    }
}

static void transfer_derived(Codec *codec, Model *model)
{
    TRANSFER(codec, model->derived_count);
    if (codec->is_reading && model->derived_count) {
        expect_bytes(codec, (size_t)model->derived_count * 25);
        model->features = memcpy(GBM_NEW(Feature, (size_t)model->feature_count + model->derived_count),
                                 model->features, model->feature_count * sizeof(Feature));
    }
    for (uint32_t f = model->feature_count; f < tree_feature_count(model); f++) {
        Feature *feature = &model->features[f];
        TRANSFER(codec, feature->derivation);
        TRANSFER(codec, feature->sources);
        if (feature->sources[0] >= model->feature_count || feature->sources[1] >= model->feature_count)
            model_damaged("a derived feature has no source");
        feature->column = model->features[feature->sources[0]].column;
        TRANSFER(codec, feature->element);
        TRANSFER(codec, feature->sizes);
        feature->table = transfer_array(codec, feature->table, statistic_cells(feature), 1);
        TRANSFER(codec, feature->key_count);
        feature->keys = transfer_array(codec, feature->keys, feature->key_count, sizeof(Key));
    }
}

/* A later format version adds its sections at the end. */
static const struct {
    char tag[4];
    void (*transfer)(Codec *, Model *);
} SECTIONS[] = {
    {{'T', 'A', 'S', 'K'}, transfer_task},     {{'C', 'O', 'L', 'S'}, transfer_columns},
    {{'F', 'E', 'A', 'T'}, transfer_features}, {{'T', 'R', 'E', 'E'}, transfer_trees},
    {{'H', 'I', 'S', 'T'}, transfer_history},  {{'P', 'R', 'O', 'F'}, transfer_profiles},
    {{'D', 'E', 'R', 'I'}, transfer_derived},
};

static void transfer_sections(Codec *codec, Model *model)
{
    for (size_t s = 0; s < GBM_COUNT(SECTIONS); s++) {
        char tag[4];
        memcpy(tag, SECTIONS[s].tag, sizeof tag);
        TRANSFER(codec, tag);
        if (memcmp(tag, SECTIONS[s].tag, sizeof tag) != 0)
            model_damaged("a section is out of place");
        SECTIONS[s].transfer(codec, model);
    }
}

ByteBuffer model_encode(const Model *model)
{
    Codec codec = {};
    Model shallow = *model;
    buffer_extend(&codec.written, sizeof(ModelHeader));
    transfer_sections(&codec, &shallow);
    if (codec.written.size > MAX_MODEL_BYTES)
        gbm_fail(SQLSTATE_PROGRAM_LIMIT, "Lower n_estimators or max_depth.",
                 "the model takes %zu bytes, and the limit is %d", codec.written.size, MAX_MODEL_BYTES);
    ModelHeader header = {.version = MODEL_FORMAT_VERSION, .size = (uint32_t)codec.written.size};
    memcpy(header.magic, MAGIC, sizeof MAGIC);
    memcpy(codec.written.data, &header, sizeof header);
    return codec.written;
}

ModelHeader model_header(const char *bytes, size_t size)
{
    ModelHeader header;
    if (size < sizeof MAGIC || memcmp(bytes, MAGIC, sizeof MAGIC) != 0)
        gbm_fail(SQLSTATE_BAD_MODEL, "Models come from gbm_fit and gbm_model.",
                 "these bytes are not a pg_gbm model");
    if (size < sizeof header)
        model_damaged("it is truncated");
    memcpy(&header, bytes, sizeof header);
    if (header.version != MODEL_FORMAT_VERSION)
        gbm_fail(SQLSTATE_UNSUPPORTED, "Upgrade pg_gbm to the release that made the model, or a later one.",
                 "the model has format version %u, and this release reads version %d", header.version,
                 MODEL_FORMAT_VERSION);
    if (header.size != size)
        model_damaged(header.size > size ? "it is truncated" : "other bytes follow it");
    return header;
}

Model *model_decode(const char *bytes, size_t size)
{
    model_header(bytes, size);
    Codec codec = {.is_reading = true, .next = bytes + sizeof(ModelHeader), .end = bytes + size};
    Model *model = GBM_NEW(Model, 1);
    transfer_sections(&codec, model);
    if (codec.next != codec.end)
        model_damaged("other bytes follow its last section");
    return model;
}
