/* A model in memory. docs/model-format.md specifies its bytes; the enums' numbers are stored there. */
#pragma once

#include "model/buffer.h"
#include "model/derivation.h"
#include "model/elementary.h"

#define MODEL_FORMAT_VERSION 1

typedef enum Role {
    ROLE_FEATURE,
    ROLE_TARGET,
    ROLE_WEIGHT,
    ROLE_OFFSET,
    ROLE_EXPOSURE,
    ROLE_GROUP,
    ROLE_EVENT,
    ROLE_TARGET_UPPER,
    /* The rest occur only in a training request. */
    ROLE_CANDIDATE, /* a feature that the engine may leave out */
    ROLE_LEFT_OUT,
    ROLE_HOLDOUT_FLAG,
    ROLE_HOLDOUT_ORDER,
    ROLE_HOLDOUT_GROUP,
    ROLE_COUNT
} Role;

typedef enum Shape { SHAPE_SCALAR, SHAPE_ARRAY, SHAPE_JSON, SHAPE_TAGS, SHAPE_SPARSE_VECTOR, SHAPE_COUNT } Shape;

typedef enum Link {
    LINK_IDENTITY,
    LINK_SIGMOID,
    LINK_SOFTMAX,
    LINK_SHARED_SIGMOID, /* each output's sigmoid, over their sum */
    LINK_EXP,
    LINK_SORTED, /* so that quantiles never cross */
    LINK_COUNT
} Link;

/* A column of the source. All text in a model is UTF-8. */
typedef struct Column {
    char *name, *type_name;
    uint8_t role, shape, domain, is_categorical;
    uint8_t is_imported; /* if so, it takes booleans for numbers, and may have a category with OTHER_CODES_KEY */
    uint32_t length;     /* 1 for a scalar; the elements of an array or sparse vector, 0 while unknown */
} Column;

/* Other libraries tell a code that they have not seen from a missing one. */
#define OTHER_CODES_KEY key_of_int64(INT64_MIN)

#define PROFILE_BINS 22

/*
 * How a feature's values were spread in training. The first share is of missing values. The others lie between the
 * keys, or are of the categories with those keys and then of all the rest.
 */
typedef struct Profile {
    uint32_t key_count;
    Key *keys;      /* ascending */
    double *shares; /* key_count + 2 */
} Profile;

/*
 * What trees split on: a scalar column, an array's element, or one key of a sparse column. Trees see a value as its
 * code: 0 when missing, else 1 + the cuts at or below it, or 1 + its category's position.
 */
typedef struct Feature {
    uint32_t column, element;
    Key sparse_id;
    char *sparse_name; /* what follows the column's name */
    uint32_t key_count;
    Key *keys;     /* ascending cuts, or the categories' keys */
    char **levels; /* the categories' names */
    Profile profile;

    /* A derived feature's column is its first source's. A statistic's element is the class that it is of. */
    uint8_t derivation;
    uint32_t sources[2]; /* the user's features that it is made from; the same twice if there is one */
    uint32_t sizes[2];   /* of a statistic's table, which has a key for each pair of the sources' codes */
    uint8_t *table;
} Feature;

typedef enum NodeKind {
    NODE_LEAF,
    NODE_MISSING_LEFT,  /* codes above `rule` go right */
    NODE_MISSING_RIGHT, /* so does code 0 */
    NODE_BITSET,        /* the codes whose bit is set in `set` go right; `rule` counts its words */
    NODE_LIST,          /* the `rule` ascending codes in `set` go right */
    NODE_KIND_COUNT
} NodeKind;

typedef struct TreeNode {
    uint8_t kind;
    uint32_t feature, rule;
    uint32_t *set;
    double value; /* a leaf's value, or a split's gain */
    double cover; /* the hessians of the training rows that reached it */
} TreeNode;

/* Nodes lie in breadth-first order: the children of the n-th split are nodes 2n + 1 and 2n + 2. */
typedef struct Tree {
    uint32_t output, node_count;
    double weight;
    TreeNode *nodes;
} Tree;

/* One metric after each round. A value is NaN where the metric is undefined. */
typedef struct Curve {
    char *metric;
    uint8_t is_held_out;
    uint32_t rounds;
    double *values;
    double constant; /* its value before the first round, or NaN if there were trees already */
} Curve;

typedef struct Model {
    char *objective;
    char *options; /* a JSON object */
    uint8_t link;
    uint64_t rows;
    double missing; /* the number that means NULL, or NaN */
    uint32_t column_count, feature_count, class_count, output_count, tree_count;
    uint32_t derived_count; /* these follow the user's features */
    Column *columns;
    Feature *features;
    char **classes;
    char **outputs; /* their names */
    double *base;   /* each output's margin before any tree */
    Tree *trees;
    uint32_t rounds; /* those kept of the ones that the curves show */
    uint32_t curve_count;
    Curve *curves; /* the last one, if held out, gives the score */
} Model;

typedef struct ModelHeader {
    char magic[4];
    uint32_t version;
    uint32_t size;     /* of the whole model */
    uint32_t checksum; /* CRC-32C of what follows the header; src/pg sets and verifies it */
} ModelHeader;

static inline bool column_is_sparse(const Column *column)
{
    return column->shape >= SHAPE_JSON;
}

static inline bool column_is_feature(const Column *column)
{
    return column->role == ROLE_FEATURE || column->role == ROLE_CANDIDATE;
}

static inline bool column_is_scored(const Column *column)
{
    return column_is_feature(column) || column->role == ROLE_OFFSET || column->role == ROLE_EXPOSURE;
}

static inline uint32_t tree_feature_count(const Model *model)
{
    return model->feature_count + model->derived_count;
}

static inline bool feature_is_categorical(const Model *model, const Feature *feature)
{
    return model->columns[feature->column].is_categorical && !feature->derivation;
}

/* Of its keys, or DOMAIN_COUNT if they are plain small numbers. */
static inline Domain feature_domain(const Model *model, const Feature *feature)
{
    const Column *column = &model->columns[feature->column];
    if (feature->derivation && feature->derivation != DERIVED_NONZERO)
        return DOMAIN_COUNT;
    return column_is_sparse(column) ? DOMAIN_FLOAT64 : (Domain)column->domain;
}

static inline size_t statistic_cells(const Feature *feature)
{
    return (size_t)feature->sizes[0] * feature->sizes[1];
}

/* The share of a constant model's loss that a model removes. A metric that prefers high values ends at 1. */
static inline double skill_of(double score, double constant, bool prefers_high)
{
    return prefers_high ? (score - constant) / (1 - constant) : (constant - score) / __builtin_fabs(constant);
}

/* An exposure of 0 takes the margin so low that its exponential is all but 0. */
GBM_INLINE double margin_offset(double offset, double exposure)
{
    return exposure == 1 ? offset : offset + exact_log(GBM_MAX(exposure, 1e-300));
}

static inline bool node_has_set(const TreeNode *node)
{
    return node->kind == NODE_BITSET || node->kind == NODE_LIST;
}

/* The share of a split's rows that went to one child. An imported or damaged model may have no covers. */
static inline double child_share(const TreeNode *children, int side)
{
    double share = children[side].cover / (children[0].cover + children[1].cover);
    return share >= 0 && share <= 1 ? share : 0.5;
}

ByteBuffer model_encode(const Model *model);

/* Fails unless the bytes start with a header of this format and have the size that it gives. */
ModelHeader model_header(const char *bytes, size_t size);

/* Safe on any bytes, but only model_validate makes the result safe to score with. */
Model *model_decode(const char *bytes, size_t size);
void model_validate(const Model *model);
void request_validate(const Model *request); /* of a model that has only the columns to train on */
[[noreturn]] void model_damaged(const char *what);

/* The first column with this role, or -1. */
int model_find_role(const Model *model, Role role);
const Column *model_target(const Model *model); /* fails if there is none */
char *model_feature_name(const Model *model, const Feature *feature);

extern const char *const DERIVATION_NAMES[DERIVATION_COUNT];

bool node_sends_right(const TreeNode *node, uint32_t code);

/* The positions of the categories that a set sends right, as uint32_t. */
ByteBuffer node_categories(const TreeNode *node, uint32_t categories);

/* Gives a node the set with these bits, as a list of codes when that is shorter. */
void node_take_set(TreeNode *node, const uint32_t *bits, uint32_t categories);

/* The curve that gives the model's score on rows that it was not fitted to, or NULL. */
const Curve *model_score_curve(const Model *model);
