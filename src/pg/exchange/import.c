/* gbm_import: tells a file's format from its first bytes. */
#include "pg/exchange/foreign.h"

#include "access/detoast.h"
#include "catalog/pg_type.h"
#include "mb/pg_wchar.h"
#include "utils/builtins.h"
#include "utils/jsonb.h"
#include "utils/memutils.h"

#include "pg/model_bytes.h"

#define MOST_FILE_BYTES (512 * MIB)

static bool starts_with(const char *bytes, size_t size, const char *start)
{
    return size >= strlen(start) && memcmp(bytes, start, strlen(start)) == 0;
}

static void refuse_other_formats(const char *bytes, size_t size)
{
    static const struct {
        const char *start, *what, *hint;
    } OTHERS[] = {
        {"\xff\xfe", "text in UTF-16", "Save it as UTF-8."},
        {"\xfe\xff", "text in UTF-16", "Save it as UTF-8."},
        {"\x1f\x8b", "compressed with gzip", "Unpack it first."},
        {"\x80", "a Python pickle", "Load it in Python, and save it with the model's save_model."},
        {"CBM1", "in CatBoost's binary format", "Save it with save_model(path, format='json')."},
        {"binf", "in XGBoost's old binary format", "Save it under a name that ends in .json or .ubj."},
        {"PGBM", "a pg_gbm model already", "Pass it to gbm_save."},
        {"[", "a dump of trees, which lacks the rest of the model", "Save it with save_model."},
        {"", "of no known format", "Pass the contents, not the path, of an XGBoost, LightGBM or CatBoost model."}};
    for (size_t i = 0;; i++)
        if (starts_with(bytes, size, OTHERS[i].start))
            ereport(ERROR, errcode(ERRCODE_INVALID_BINARY_REPRESENTATION),
                    errmsg("the model file is %s", size ? OTHERS[i].what : "empty"), errhint("%s", OTHERS[i].hint));
}

static const Doc *read_options(Jsonb *json)
{
    static const char *const NAMES[] = {"features", "classes", "categories", "target", "missing", "rounds"};
    const char *text = json ? JsonbToCString(NULL, &json->root, 0) : "{}";
    Doc *options = doc_from_json(text, strlen(text));
    if (options->kind != DOC_OBJECT)
        ereport(ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE), errmsg("the options are not a JSON object"));
    for (const Doc *option = options->first; option; option = option->next) {
        bool is_known = false;
        for (size_t i = 0; i < lengthof(NAMES); i++)
            is_known |= strcmp(NAMES[i], option->key) == 0;
        if (!is_known)
            ereport(ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE), errmsg("unknown option \"%s\"", option->key),
                    errhint("gbm_import takes features, classes, categories, target, missing and rounds."));
    }
    return options;
}

static void read_document(Foreign *foreign, const Doc *root)
{
    if (doc_find(root, "features_info"))
        read_catboost(foreign, root);
    else if (doc_find(root, "learner"))
        read_xgboost(foreign, root);
    else
        fail_file("its JSON is not a model that XGBoost's or CatBoost's save_model wrote");
}

/* A copy that ends with a NUL, in the database's encoding. */
static char *own_text(const char *bytes, size_t size)
{
    char *converted = pg_any_to_server(bytes, (int)size, PG_UTF8);
    return converted == bytes ? pnstrdup(bytes, size) : converted;
}

static void read_file(Foreign *foreign, const char *bytes, size_t size)
{
    const char *end = bytes + size;
    if (size > 1 && bytes[0] == '{' && ubjson_size(bytes[1])) {
        read_document(foreign, doc_from_ubjson(bytes, size));
        return;
    }
    bytes += starts_with(bytes, size, "\xef\xbb\xbf") ? 3 : 0;
    while (bytes < end && isspace((unsigned char)*bytes))
        bytes++;
    if (starts_with(bytes, end - bytes, "tree")) {
        read_lightgbm(foreign, own_text(bytes, end - bytes));
    } else if (starts_with(bytes, end - bytes, "{")) {
        const char *json = own_text(bytes, end - bytes);
        read_document(foreign, doc_from_json(json, strlen(json)));
    } else {
        refuse_other_formats(bytes, end - bytes);
    }
}

static bytea *import_model(FunctionCallInfo fcinfo)
{
    Foreign foreign = {.context = CurrentMemoryContext};
    foreign.tree_memory = AllocSetContextCreate(foreign.context, "pg_gbm tree", ALLOCSET_DEFAULT_SIZES);
    foreign.options = read_options(PG_ARGISNULL(1) ? NULL : PG_GETARG_JSONB_P(1));
    const bytea *content = PG_GETARG_BYTEA_PP(0);
    const char *bytes = VARDATA_ANY(content);
    if (get_fn_expr_argtype(fcinfo->flinfo, 0) == TEXTOID)
        bytes = pg_server_to_any(bytes, (int)VARSIZE_ANY_EXHDR(content), PG_UTF8);
    read_file(&foreign, bytes, bytes == VARDATA_ANY(content) ? VARSIZE_ANY_EXHDR(content) : strlen(bytes));
    foreign_finish(&foreign);
    model_validate(&foreign.model);
    ByteBuffer encoded = model_encode(&foreign.model);
    return model_seal(&encoded);
}

PG_FUNCTION_INFO_V1(gbm_import);
Datum gbm_import(PG_FUNCTION_ARGS)
{
    if (PG_ARGISNULL(0))
        PG_RETURN_NULL();
    if (toast_raw_datum_size(PG_GETARG_DATUM(0)) > MOST_FILE_BYTES)
        ereport(ERROR, errcode(ERRCODE_PROGRAM_LIMIT_EXCEEDED),
                errmsg("the model file is larger than %zu MB", MOST_FILE_BYTES / MIB));
    return within_memory_limit("gbm_import", import_model, fcinfo);
}
