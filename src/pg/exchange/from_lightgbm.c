/* LightGBM compares in float64: a value up to the threshold goes left, and so does a category in the set. */
#include "pg/exchange/foreign.h"

#include <math.h>

#include "nodes/pg_list.h"
#include "utils/memutils.h"

#include "model/bounds.h"

enum { IS_CATEGORICAL = 1, DEFAULT_IS_LEFT = 2, MISSING_SHIFT = 2 };
enum { NOTHING_IS_MISSING, ZERO_IS_MISSING, NAN_IS_MISSING };

static const struct {
    const char *name, *own;
    Link link;
} OBJECTIVES[] = {{"regression", "reg:squarederror"},
                  {"regression_l1", "reg:absoluteerror"},
                  {"mape", "reg:mape"},
                  {"custom"},
                  {"huber"},
                  {"fair"},
                  {"quantile"},
                  {"lambdarank"},
                  {"rank_xendcg"},
                  {"poisson", "count:poisson", LINK_EXP},
                  {"gamma", "reg:gamma", LINK_EXP},
                  {"tweedie", NULL, LINK_EXP},
                  {"binary", "binary:logistic", LINK_SIGMOID},
                  {"cross_entropy", "reg:logistic", LINK_SIGMOID},
                  {"multiclassova", NULL, LINK_SIGMOID},
                  {"multiclass", "multi:softprob", LINK_SOFTMAX}};

typedef struct Sections {
    Doc *header;
    List *trees;
    const char *categories; /* as JSON, or NULL */
    const char *declared;   /* the categorical features' numbers, or NULL */
} Sections;

/* Each section becomes an object, whose texts lie in the file's own. */
static Sections split_sections(char *text)
{
    Sections sections = {doc_new(DOC_OBJECT)};
    Doc *section = sections.header;
    bool is_cut = false; /* the names of the categories come last */
    for (char *line = text, *next; *line; line = next) {
        char *end = line + strcspn(line, "\r\n");
        for (next = end + (*end != '\0'); end > line && (end[-1] == ' ' || end[-1] == '\t');)
            end--;
        *end = '\0';
        line += strspn(line, " \t");
        if (strncmp(line, "pandas_categorical:", 19) == 0)
            sections.categories = line + 19;
        else if (strncmp(line, "[categorical_feature: ", 22) == 0)
            sections.declared = pnstrdup(line + 22, strcspn(line + 22, "]"));
        else if (section && strncmp(line, "Tree=", 5) == 0)
            sections.trees = lappend(sections.trees, section = doc_new(DOC_OBJECT));
        else if (strcmp(line, "end of trees") == 0)
            section = NULL;
        is_cut = strcmp(line, "feature_importances:") == 0 || (is_cut && strcmp(line, "end of parameters") != 0);
        if (section && *line) {
            char *value = strchrnul(line, '=');
            Doc *member = doc_new(DOC_TEXT);
            *member = (Doc){DOC_TEXT, .key = line, .text = value + (*value != '\0'), .next = section->first};
            *value = '\0';
            section->first = member;
        }
    }
    if (section || is_cut)
        fail_file("it ends too early");
    return sections;
}

static double *list_in(const Doc *section, const char *key, size_t count)
{
    const char *text = count ? doc_get(section, key)->text : "";
    if (count > strlen(text))
        fail_file("\"%s\" is too short", key);
    double *numbers = GBM_NEW(double, count);
    for (size_t i = 0; i < count; i++)
        numbers[i] = read_number(&text);
    return numbers;
}

/* Returns the factor between its raw scores and the margins. */
static double read_task(Foreign *foreign, const Doc *header)
{
    const char *line = doc_find(header, "objective") ? doc_get(header, "objective")->text : "custom";
    const char *name = pnstrdup(line, strcspn(line, " ")), *sigmoid = strstr(line, "sigmoid:");
    size_t i = 0;
    while (i < lengthof(OBJECTIVES) && strcmp(OBJECTIVES[i].name, name) != 0)
        i++;
    if (i == lengthof(OBJECTIVES) || strstr(line, " sqrt"))
        refuse_import(foreign, psprintf("the objective \"%s\"", line), NULL);
    foreign_set_task(foreign, name, OBJECTIVES[i].own, OBJECTIVES[i].link,
                     whole_number(doc_number(doc_get(header, "num_tree_per_iteration")), 1, MAX_CLASSES + 1,
                                  "the number of outputs"),
                     strcmp(name, "binary") == 0);
    return sigmoid && OBJECTIVES[i].link == LINK_SIGMOID ? strtod(sigmoid + 8, NULL) : 1;
}

static char *next_word(char **text)
{
    char *word = strsep(text, " ");
    if (!word)
        fail_file("it describes too few features");
    return word;
}

/*
 * The lists from pandas go with the categorical features in order. A constant feature's range does not say its
 * kind.
 */
static void read_features(Foreign *foreign, const Sections *sections)
{
    foreign_set_features(foreign, doc_number(doc_get(sections->header, "max_feature_idx")) + 1);
    char *names = pstrdup(doc_get(sections->header, "feature_names")->text),
         *ranges = pstrdup(doc_get(sections->header, "feature_infos")->text);
    const char *declared = sections->declared ? psprintf(",%s,", sections->declared) : "";
    uint32 categorical = 0;
    for (uint32 f = 0; f < foreign->model.feature_count; f++) {
        const char *range = next_word(&ranges);
        foreign->features[f].name = next_word(&names);
        foreign->features[f].is_categorical =
            strcmp(range, "none") == 0 ? strstr(declared, psprintf(",%u,", f)) != NULL : range[0] != '[';
        categorical += foreign->features[f].is_categorical;
    }
    const Doc *lists =
        sections->categories ? doc_from_json(sections->categories, strlen(sections->categories)) : NULL;
    const Doc *list = lists && lists->kind != DOC_NULL ? doc_items(lists) : NULL;
    if (list && lists->count != categorical && !doc_find(foreign->options, "categories"))
        refuse_import(foreign, "pandas categories that cannot be matched to its features",
                      "Give them in the option \"categories\".");
    for (uint32 f = 0; list && lists->count == categorical; f++)
        if (foreign->features[f].is_categorical) {
            doc_items(foreign->features[f].categories = list);
            list = list->next;
        }
    foreign_apply_options(foreign);
}

/* It takes anything within ZERO_BAND for zero before it compares. */
static Key first_key_above(double threshold)
{
    if (threshold >= -ZERO_BAND && threshold < 0)
        return key_of_double(-ZERO_BAND);
    return isnan(threshold) ? KEY_MISSING
                            : key_of_double(threshold >= 0 ? fmax(threshold, ZERO_BAND) : threshold) + 1;
}

typedef struct Bitsets {
    uint32 count, words_used;
    const double *bounds, *words;
} Bitsets;

static Bitsets read_bitsets(const Doc *tree)
{
    Bitsets sets = {whole_number(doc_number(doc_get(tree, "num_cat")), 0, PG_INT32_MAX, "the number of sets")};
    if (sets.count) {
        sets.bounds = list_in(tree, "cat_boundaries", sets.count + 1);
        sets.words =
            list_in(tree, "cat_threshold", whole_number(sets.bounds[sets.count], 0, PG_INT32_MAX, "a set's end"));
    }
    return sets;
}

/* Its children change sides, so that the set goes right, and missing and unseen values left. */
static void take_bitset(ForeignNode *node, Bitsets *sets, double threshold)
{
    int32 number = whole_number(threshold, 0, sets->count, "a set's number");
    int32 begin = whole_number(sets->bounds[number], 0, (int64)sets->bounds[sets->count] + 1, "a set's start");
    int32 end = whole_number(sets->bounds[number + 1], begin, (int64)sets->bounds[sets->count] + 1, "a set's end");
    if ((sets->words_used += end - begin) > sets->bounds[sets->count])
        fail_file("two splits share a set");
    ByteBuffer codes = {};
    for (int32 w = begin; w < end; w++)
        for (uint32 left = (uint32)fmin(fmax(sets->words[w], 0), PG_UINT32_MAX); left; left &= left - 1)
            *BUFFER_PUSH(&codes, double) = 32.0 * (w - begin) + __builtin_ctz(left);
    *node = (ForeignNode){node->right,
                          node->left,
                          node->feature,
                          true,
                          .codes = BUFFER_ITEMS(&codes, double),
                          .code_count = (uint32)BUFFER_COUNT(&codes, double),
                          .value = node->value,
                          .cover = node->cover};
}

/* Leaves follow the splits. A negative child is the complement of a leaf's number. */
static int32 child_at(double child, int32 splits)
{
    int32 number = whole_number(child, -splits - 1, splits, "a child");
    return number < 0 ? splits + ~number : number;
}

/* LightGBM's explanations go by the counts of rows. */
static void read_tree(Foreign *foreign, const Doc *tree, uint32 output, double weight)
{
    if (doc_find(tree, "is_linear") && doc_number(doc_get(tree, "is_linear")) != 0)
        refuse_import(foreign, "linear trees", NULL);
    int32 splits =
        whole_number(doc_number(doc_get(tree, "num_leaves")), 1, PG_INT32_MAX / 2, "the number of leaves") - 1;
    const double *values = list_in(tree, "leaf_value", splits + 1),
                 *counts = list_in(tree, "leaf_count", splits ? splits + 1 : 0),
                 *features = list_in(tree, "split_feature", splits), *gains = list_in(tree, "split_gain", splits),
                 *thresholds = list_in(tree, "threshold", splits), *types = list_in(tree, "decision_type", splits),
                 *lefts = list_in(tree, "left_child", splits), *rights = list_in(tree, "right_child", splits);
    Bitsets sets = read_bitsets(tree);
    ForeignNode *nodes = GBM_NEW(ForeignNode, 2 * (size_t)splits + 1);
    for (int32 n = 0; n <= splits; n++)
        nodes[splits + n] = (ForeignNode){-1, -1, .value = values[n], .cover = splits ? counts[n] : 0};
    for (int32 n = 0; n < splits; n++) {
        int32 type = whole_number(types[n], 0, 16, "a kind of split"), missing = type >> MISSING_SHIFT;
        nodes[n] = (ForeignNode){.left = child_at(lefts[n], splits),
                                 .right = child_at(rights[n], splits),
                                 .feature = whole_number(features[n], 0, PG_INT32_MAX, "a feature"),
                                 .missing_goes_right =
                                     missing == NOTHING_IS_MISSING ? thresholds[n] < 0 : !(type & DEFAULT_IS_LEFT),
                                 .is_zero_missing = missing == ZERO_IS_MISSING,
                                 .cut = first_key_above(thresholds[n]),
                                 .value = gains[n],
                                 .cover = NAN};
        if (type & IS_CATEGORICAL)
            take_bitset(&nodes[n], &sets, thresholds[n]);
    }
    foreign_add_tree(foreign, nodes, 2 * splits + 1, output, weight);
}

void read_lightgbm(Foreign *foreign, char *text)
{
    foreign->library = "LightGBM";
    foreign->domain = DOMAIN_FLOAT64;
    Sections sections = split_sections(text);
    double weight = read_task(foreign, sections.header);
    read_features(foreign, &sections);
    uint32 outputs = foreign->model.output_count,
           rounds = foreign_rounds(foreign, list_length(sections.trees) / outputs, 0);
    if (doc_find(sections.header, "average_output"))
        weight /= Max(rounds, 1);
    MemoryContext caller = MemoryContextSwitchTo(foreign->tree_memory);
    for (uint32 t = 0; t < rounds * outputs; t++) {
        read_tree(foreign, list_nth(sections.trees, (int)t), t % outputs, weight);
        MemoryContextReset(foreign->tree_memory);
    }
    MemoryContextSwitchTo(caller);
}
