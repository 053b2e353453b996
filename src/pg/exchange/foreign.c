/* The task and the columns of an imported model. */
#include "pg/exchange/foreign.h"

#include <math.h>

#include "common/shortest_dec.h"

#include "model/bounds.h"

void refuse_import(const Foreign *foreign, const char *what, const char *hint)
{
    ereport(ERROR, errcode(ERRCODE_FEATURE_NOT_SUPPORTED),
            errmsg("this %s model cannot be imported exactly: it has %s", foreign->library, what),
            hint ? errhint("%s", hint) : 0);
}

[[noreturn]] static void fail_import_option(const char *name, const char *hint)
{
    ereport(ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE), errmsg("option \"%s\" does not suit this model", name),
            errhint("%s", hint));
}

char *category_text(const Doc *category)
{
    if (category->kind == DOC_BOOLEAN)
        return pstrdup(category->number != 0 ? "true" : "false");
    if (category->kind != DOC_NUMBER)
        return pstrdup(doc_text(category));
    return category->number == floor(category->number) && fabs(category->number) < 0x1p53
               ? psprintf("%.0f", category->number)
               : double_to_shortest_decimal(category->number);
}

/* NULL if the option was not given. */
static const Doc *list_option(const Foreign *foreign, const char *name, uint32 count)
{
    const Doc *list = doc_find(foreign->options, name);
    if (list && ((list->kind != DOC_ARRAY && list->kind != DOC_NUMBERS) || list->count != count))
        fail_import_option(name, psprintf("It must be a list of %u names.", count));
    return list;
}

void foreign_set_task(Foreign *foreign, const char *objective, const char *own, Link link, uint32 outputs,
                      bool has_classes)
{
    Model *model = &foreign->model;
    const Doc *missing = doc_find(foreign->options, "missing");
    if (missing && missing->kind != DOC_NUMBER)
        fail_import_option("missing", "It must be a number.");
    *model = (Model){.objective = to_utf8(own ? own : psprintf("%s:%s", foreign->library, objective)),
                     .options =
                         missing ? psprintf("{\"missing\":%s}", double_to_shortest_decimal(missing->number)) : "{}",
                     .link = link,
                     .missing = missing ? missing->number : NAN,
                     .output_count = whole_number(outputs, 1, MAX_CLASSES + 1, "the number of outputs"),
                     .base = GBM_NEW(double, outputs)};
    bool is_binary = has_classes && link == LINK_SIGMOID && outputs == 1;
    uint32 name_count = is_binary ? 2 : outputs;
    const Doc *given = list_option(foreign, "classes", name_count), *list = given ? given : foreign->classes;
    const Doc *item = list && list->count == name_count ? doc_items(list) : NULL;
    char **names = GBM_NEW(char *, name_count);
    for (uint32 k = 0; k < name_count; k++, item = item ? item->next : NULL) {
        names[k] = item ? to_utf8(category_text(item)) : psprintf("%u", k);
        for (uint32 earlier = 0; earlier < k; earlier++)
            if (strcmp(names[earlier], names[k]) == 0)
                fail_import_option("classes", "Each class needs a name of its own.");
    }
    model->class_count = is_binary || link == LINK_SOFTMAX ? name_count : 0;
    model->classes = names;
    model->outputs = names + is_binary;
}

void foreign_set_features(Foreign *foreign, double count)
{
    foreign->model.feature_count = whole_number(count, 1, MAX_ARRAY_LENGTH + 1, "the number of features");
    foreign->features = GBM_NEW(ForeignFeature, foreign->model.feature_count);
}

static int compare_names(const void *a, const void *b)
{
    return strcmp(*(char *const *)a, *(char *const *)b);
}

static void name_columns(Foreign *foreign)
{
    Model *model = &foreign->model;
    const Doc *names = list_option(foreign, "features", model->feature_count),
              *target = doc_find(foreign->options, "target");
    const Doc *name = names ? doc_items(names) : NULL;
    if (target && target->kind != DOC_TEXT)
        fail_import_option("target", "It must be a column's name.");
    model->column_count = model->feature_count + 1;
    model->columns = GBM_NEW(Column, model->column_count);
    char **sorted = GBM_NEW(char *, model->feature_count);
    for (uint32 f = 0; f < model->feature_count; f++, name = name ? name->next : NULL) {
        ForeignFeature *feature = &foreign->features[f];
        feature->name = name                                ? category_text(name)
                        : feature->name && feature->name[0] ? feature->name
                                                            : psprintf("f%u", f);
        model->columns[f].name = sorted[f] = to_utf8(feature->name);
    }
    qsort(sorted, model->feature_count, sizeof *sorted, compare_names);
    for (uint32 f = 1; f < model->feature_count; f++)
        if (strcmp(sorted[f - 1], sorted[f]) == 0)
            fail_import_option("features", psprintf("Two features are named \"%s\". Give each a name of its own.",
                                                    from_utf8(sorted[f])));
    model->columns[model->feature_count] = (Column){to_utf8(target ? target->text : "target"),
                                                    "",
                                                    ROLE_TARGET,
                                                    SHAPE_SCALAR,
                                                    model->class_count ? DOMAIN_TEXT : DOMAIN_FLOAT64,
                                                    model->class_count > 0,
                                                    .length = 1};
}

void foreign_apply_options(Foreign *foreign)
{
    const char *hint =
        "It must be an object from each categorical feature's name to its categories, in the order of their codes.";
    const Doc *categories = doc_find(foreign->options, "categories");
    uint32 matched = 0;
    name_columns(foreign);
    for (ForeignFeature *feature = foreign->features; feature < foreign->features + foreign->model.feature_count;
         feature++) {
        const Doc *list = doc_find(categories, feature->name);
        if (list && feature->is_categorical && (list->kind == DOC_ARRAY || list->kind == DOC_NUMBERS)) {
            feature->categories = list;
            matched++;
        }
    }
    if (categories && (categories->kind != DOC_OBJECT || matched != categories->count))
        fail_import_option("categories", hint);
}

uint32 foreign_rounds(const Foreign *foreign, uint32 all, uint32 best)
{
    const Doc *given = doc_find(foreign->options, "rounds");
    if (given && (given->kind != DOC_NUMBER || !(given->number >= 1 && given->number <= all) ||
                  given->number != floor(given->number)))
        fail_import_option("rounds", psprintf("It must be a whole number from 1 to %u.", all));
    if (given || best == 0 || best >= all)
        return given ? (uint32)given->number : all;
    ereport(NOTICE, errmsg("took the %u rounds up to the model's best iteration, of %u", best, all),
            errhint("The option \"rounds\" takes another number."));
    return best;
}
