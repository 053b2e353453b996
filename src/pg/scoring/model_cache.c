#include "pg/scoring/model_cache.h"

#include "access/xact.h"
#include "catalog/pg_type.h"
#include "miscadmin.h"
#include "nodes/primnodes.h"
#include "utils/builtins.h"
#include "utils/datum.h"
#include "utils/inval.h"
#include "utils/lsyscache.h"
#include "utils/memutils.h"
#include "utils/snapmgr.h"
#include "utils/syscache.h"

#include "pg/model_bytes.h"

/* The latest model stays, however large. */
#define CACHE_BYTES (256 * MIB)
#define CACHE_MODELS 256
#define MOST_COMPARED_BYTES (8 * KIB)

/* Two equal views see the same rows of the registry, with the same rights. */
typedef struct View {
    TransactionId xmin, xmax;
    uint32 running, running_children;
    CommandId command;
    SubTransactionId subtransaction;
    Oid user;
} View;

/* What one call in a query remembers of the models that it has met. */
#define REMEMBERED_MODELS 16
typedef struct CallSite {
    bool takes_name, is_constant;
    uint64 generation;
    View view;
    uint32 count;
    struct {
        LoadedModel *loaded;
        text *name;
        const void *address;
    } known[REMEMBERED_MODELS];
} CallSite;

static dlist_head cache = DLIST_STATIC_INIT(cache); /* the most recently used first */
static uint64 generation = 1;                       /* changes when what call sites remember may be stale */
static bool are_bindings_stale;

LoadedModel *model_load(const bytea *sealed)
{
    LoadedModel *loaded = palloc0(sizeof *loaded);
    Model *model = loaded->model = model_open(sealed);
    loaded->context = CurrentMemoryContext;
    loaded->scorer = scorer_build(model);
    loaded->codes = scorer_new_codes(&loaded->scorer);
    loaded->sums = GBM_NEW(int64, model->output_count);
    loaded->outputs = GBM_NEW(double, model->output_count);
    loaded->labels = GBM_NEW(text *, model->class_count);
    return loaded;
}

void require_classes(const Model *model)
{
    if (model->class_count == 0)
        ereport(ERROR, errcode(ERRCODE_WRONG_OBJECT_TYPE),
                errmsg("the model has no classes: its objective is \"%s\"", from_utf8(model->objective)),
                errhint("Use gbm_predict or gbm_outputs."));
}

const text *class_label(LoadedModel *loaded, uint32 number)
{
    if (!loaded->labels[number]) {
        MemoryContext caller = MemoryContextSwitchTo(loaded->context);
        loaded->labels[number] = cstring_to_text(from_utf8(loaded->model->classes[number]));
        MemoryContextSwitchTo(caller);
    }
    return loaded->labels[number];
}

ArrayType *new_float8_array(size_t count)
{
    return construct_array(GBM_NEW(Datum, count), (int)count, FLOAT8OID, sizeof(float8), true, TYPALIGN_DOUBLE);
}

static void evict_least_used(void)
{
    size_t bytes = 0, count = 0;
    dlist_mutable_iter iterator;
    dlist_foreach_modify (iterator, &cache) {
        LoadedModel *loaded = dlist_container(LoadedModel, recency, iterator.cur);
        // NOLINTNEXTLINE(clang-analyzer-security.ArrayBound): the node lies inside its model
        bytes += MemoryContextMemAllocated(loaded->context, true);
        if (count++ > 0 && !loaded->pins && (bytes > CACHE_BYTES || count > CACHE_MODELS)) {
            dlist_delete(iterator.cur);
            MemoryContextDelete(loaded->context);
            generation++;
        }
    }
}

static bool is_same_datum(const struct varlena *a, const struct varlena *b)
{
    return VARSIZE_ANY(a) == VARSIZE_ANY(b) && memcmp(a, b, VARSIZE_ANY(a)) == 0;
}

static text *keep_name(MemoryContext context, const text *value)
{
    return memcpy(MemoryContextAlloc(context, VARSIZE_ANY(value)), value, VARSIZE_ANY(value));
}

LoadedModel *model_cache_find(Datum value)
{
    struct varlena *identity = (struct varlena *)DatumGetPointer(value);
    if (VARATT_IS_EXTERNAL(identity) && !VARATT_IS_EXTERNAL_ONDISK(identity))
        identity = pg_detoast_datum(identity); /* a pointer into memory says nothing about what is there */
    dlist_iter iterator;
    dlist_foreach (iterator, &cache) {
        LoadedModel *loaded = dlist_container(LoadedModel, recency, iterator.cur);
        if (is_same_datum(loaded->identity, identity)) {
            dlist_move_head(&cache, iterator.cur);
            return loaded;
        }
    }

    /* The context joins the cache only once the model has loaded, so that an error frees it. */
    const bytea *sealed = pg_detoast_datum_packed(identity);
    MemoryContext context = AllocSetContextCreate(CurrentMemoryContext, "pg_gbm model", ALLOCSET_DEFAULT_SIZES);
    MemoryContext caller = MemoryContextSwitchTo(context);
    LoadedModel *loaded = model_load(sealed);
    loaded->identity = (struct varlena *)DatumGetPointer(datumCopy(PointerGetDatum(identity), false, -1));
    MemoryContextSwitchTo(caller);
    MemoryContextSetParent(context, TopMemoryContext);
    dlist_push_head(&cache, &loaded->recency);
    evict_least_used();
    return loaded;
}

static void unpin(void *loaded)
{
    ((LoadedModel *)loaded)->pins--;
}

void model_cache_pin(LoadedModel *loaded)
{
    MemoryContextCallback *callback = palloc(sizeof *callback);
    *callback = (MemoryContextCallback){unpin, loaded};
    MemoryContextRegisterResetCallback(CurrentMemoryContext, callback);
    loaded->pins++;
}

static LoadedModel *find_live(Oid function, const text *name)
{
    dlist_iter iterator;
    dlist_foreach (iterator, &cache) {
        LoadedModel *loaded = dlist_container(LoadedModel, recency, iterator.cur);
        if (loaded->name && is_same_datum(loaded->name, name) && registry_mark_holds(&loaded->mark, name)) {
            dlist_move_head(&cache, iterator.cur);
            return loaded;
        }
    }
    RegistryMark mark;
    LoadedModel *loaded = model_cache_find(registry_fetch(function, name, LIVE_VERSION, &mark));
    text *former = loaded->name;
    loaded->name = keep_name(loaded->context, name);
    loaded->mark = mark;
    if (former)
        pfree(former);
    return loaded;
}

static void forget_rights(Datum unused, int cache_id, uint32 hash)
{
    generation++;
}

/* An enum's labels can be renamed, and bindings remember them. */
static void forget_labels(Datum unused, int cache_id, uint32 hash)
{
    are_bindings_stale = true;
}

static void drop_stale_bindings(void)
{
    dlist_iter iterator;
    dlist_foreach (iterator, &cache) {
        LoadedModel *loaded = dlist_container(LoadedModel, recency, iterator.cur);
        loaded->bindings = NIL;
        MemoryContextDeleteChildren(loaded->context);
    }
    are_bindings_stale = false;
}

static bool takes_name(FunctionCallInfo fcinfo)
{
    Oid *types;
    int count;
    get_func_signature(fcinfo->flinfo->fn_oid, &types, &count);
    return types[0] == TEXTOID;
}

static CallSite *new_call_site(FunctionCallInfo fcinfo)
{
    static bool is_listening;
    if (!is_listening) {
        CacheRegisterSyscacheCallback(AUTHMEMROLEMEM, forget_rights, (Datum)0);
        CacheRegisterSyscacheCallback(AUTHOID, forget_rights, (Datum)0);
        CacheRegisterSyscacheCallback(ENUMOID, forget_labels, (Datum)0);
        is_listening = true;
    }
    CallSite *site = MemoryContextAllocZero(fcinfo->flinfo->fn_mcxt, sizeof *site);
    const Node *call = fcinfo->flinfo->fn_expr;
    site->takes_name = takes_name(fcinfo);
    site->is_constant = call && IsA(call, FuncExpr) && IsA(linitial(((const FuncExpr *)call)->args), Const);
    return site;
}

static View current_view(void)
{
    Snapshot snapshot = GetActiveSnapshot();
    return (View){snapshot->xmin,   snapshot->xmax,
                  snapshot->xcnt,   (uint32)snapshot->subxcnt,
                  snapshot->curcid, GetCurrentSubTransactionId(),
                  GetUserId()};
}

/*
 * Comparing a large model that is passed in memory would cost more than scoring the row. Its address may be reused
 * for another, so the header, with its size and checksum, has to match too. A damaged copy could pass, but is never
 * read.
 */
static bool is_known_value(const LoadedModel *loaded, const void *address, const struct varlena *value)
{
    if (VARSIZE_ANY(value) <= MOST_COMPARED_BYTES || VARATT_IS_EXTENDED(value))
        return is_same_datum(loaded->identity, value);
    return address == value && VARSIZE_ANY(loaded->identity) == VARSIZE(value) &&
           memcmp(loaded->identity, value, VARHDRSZ + sizeof(ModelHeader)) == 0;
}

static void forget_models(CallSite *site)
{
    for (uint32 i = 0; site->takes_name && i < Min(site->count, REMEMBERED_MODELS); i++)
        pfree(site->known[i].name);
    site->count = 0;
    site->generation = generation;
}

LoadedModel *cached_model_argument(FunctionCallInfo fcinfo)
{
    if (!fcinfo->flinfo->fn_extra)
        fcinfo->flinfo->fn_extra = new_call_site(fcinfo);
    if (are_bindings_stale)
        drop_stale_bindings();
    CallSite *site = fcinfo->flinfo->fn_extra;
    View view = site->takes_name ? current_view() : site->view;
    if (site->generation != generation || memcmp(&view, &site->view, sizeof view) != 0)
        forget_models(site);
    site->view = view;
    const struct varlena *value = site->takes_name ? PG_GETARG_TEXT_PP(0) : (struct varlena *)PG_GETARG_POINTER(0);
    for (uint32 i = 0; i < Min(site->count, REMEMBERED_MODELS); i++)
        if (site->is_constant ||
            (site->takes_name ? is_same_datum(value, site->known[i].name)
                              : is_known_value(site->known[i].loaded, site->known[i].address, value)))
            return site->known[i].loaded;

    LoadedModel *loaded =
        site->takes_name ? find_live(fcinfo->flinfo->fn_oid, value) : model_cache_find(PG_GETARG_DATUM(0));
    text *name = site->takes_name ? keep_name(fcinfo->flinfo->fn_mcxt, value) : NULL;
    if (site->generation != generation)
        forget_models(site);
    uint32 slot = site->count++ % REMEMBERED_MODELS;
    if (site->count > REMEMBERED_MODELS && name)
        pfree(site->known[slot].name);
    site->known[slot].loaded = loaded;
    site->known[slot].name = name;
    site->known[slot].address = value;
    return loaded;
}

bytea *model_argument(FunctionCallInfo fcinfo)
{
    return DatumGetByteaPP(takes_name(fcinfo)
                               ? registry_fetch(fcinfo->flinfo->fn_oid, PG_GETARG_TEXT_PP(0), LIVE_VERSION, NULL)
                               : PG_GETARG_DATUM(0));
}
