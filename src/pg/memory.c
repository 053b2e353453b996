/* The memory that model/host.h asks for, in a backend. */
#include "pg/module.h"

#include "utils/datum.h"
#include "utils/memutils.h"

static MemoryContext limited;

void *gbm_alloc(size_t size)
{
    size_t limit = gbm_memory_limit * KIB;
    if (limited && MemoryContextMemAllocated(limited, true) + size > limit)
        ereport(ERROR, errcode(ERRCODE_OUT_OF_MEMORY),
                errmsg("%s needs more than gbm.memory_limit (%zu MB) for this model", limited->ident, limit / MIB),
                errhint("Raise gbm.memory_limit."));
    return palloc_extended(size, MCXT_ALLOC_HUGE | MCXT_ALLOC_ZERO);
}

void gbm_free(void *memory)
{
    pfree(memory);
}

Datum within_memory_limit(const char *name, bytea *(*function)(FunctionCallInfo), FunctionCallInfo fcinfo)
{
    MemoryContext own = AllocSetContextCreate(CurrentMemoryContext, "pg_gbm limited", ALLOCSET_DEFAULT_SIZES);
    MemoryContext caller = MemoryContextSwitchTo(own), outer = limited;
    MemoryContextSetIdentifier(limited = own, name);
    bytea *result;
    PG_TRY();
    {
        result = function(fcinfo);
    }
    PG_FINALLY();
    {
        limited = outer;
    }
    PG_END_TRY();
    MemoryContextSwitchTo(caller);
    Datum copy = datumCopy(PointerGetDatum(result), false, -1);
    MemoryContextDelete(own);
    return copy;
}
