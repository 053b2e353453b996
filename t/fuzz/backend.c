/*
 * Runs libFuzzer inside a backend, which the decoder and the importers need. Each input is the argument of the SQL
 * function that gbm_fuzz names. An error is fine, unless it is an internal one.
 */
#include "pg/module.h"

#include <malloc.h>
#include <signal.h>

#include "access/xact.h"
#include "utils/builtins.h"
#include "utils/memutils.h"
#include "utils/resowner.h"
#include "utils/varlena.h"

#include "pg/model_bytes.h"

/* NOLINTBEGIN(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp): the linker and ASan choose these names */
int LLVMFuzzerRunDriver(int *count, char ***arguments, int (*test)(const uint8_t *, size_t));
void __asan_poison_memory_region(void *memory, size_t size);
void *__wrap_gbm_alloc(size_t size);
int __sanitizer_get_ownership(const void *memory);
void __wrap_pfree(void *memory), __real_pfree(void *memory);

/* ASan cannot see into palloc's blocks. */
void *__wrap_gbm_alloc(size_t size)
{
    MemoryContextCallback *callback = palloc(sizeof *callback);
    *callback = (MemoryContextCallback){.func = free, .arg = calloc(1, size)};
    MemoryContextRegisterResetCallback(CurrentMemoryContext, callback);
    return callback->arg;
}

void __wrap_pfree(void *memory)
{
    if (!__sanitizer_get_ownership(memory))
        __real_pfree(memory);
    else
        __asan_poison_memory_region(memory, malloc_usable_size(memory));
}
/* NOLINTEND(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp) */

static FmgrInfo target;
static bool seals;

static bytea *as_argument(const uint8_t *data, size_t size)
{
    bytea *input = (bytea *)cstring_to_text_with_len((const char *)data, (int)size);
    if (!seals || size < sizeof(ModelHeader))
        return input;
    ((ModelHeader *)VARDATA(input))->size = (uint32)size;
    return model_seal(&(ByteBuffer){VARDATA(input), size});
}

static int try_input(const uint8_t *data, size_t size)
{
    MemoryContext caller = CurrentMemoryContext, own = AllocSetContextCreate(caller, "input", ALLOCSET_SMALL_SIZES);
    ResourceOwner resources = CurrentResourceOwner;
    BeginInternalSubTransaction(NULL);
    MemoryContextSwitchTo(own);
    PG_TRY();
    {
        FunctionCall1(&target, PointerGetDatum(as_argument(data, size)));
    }
    PG_CATCH();
    {
        MemoryContextSwitchTo(own);
        const ErrorData *error = CopyErrorData();
        if (error->sqlerrcode == ERRCODE_INTERNAL_ERROR) {
            fprintf(stderr, "internal error: %s\n", error->message);
            abort();
        }
        FlushErrorState();
    }
    PG_END_TRY();
    RollbackAndReleaseCurrentSubTransaction();
    MemoryContextSwitchTo(caller);
    CurrentResourceOwner = resources;
    MemoryContextDelete(own);
    return 0;
}

/*
 * Takes the function, whether inputs are models that need a checksum, and libFuzzer's arguments. It ends the
 * process.
 */
PG_FUNCTION_INFO_V1(gbm_fuzz);
Datum gbm_fuzz(PG_FUNCTION_ARGS)
{
    fmgr_info(PG_GETARG_OID(0), &target);
    seals = PG_GETARG_BOOL(1);
    List *words = NIL;
    SplitGUCList(text_to_cstring(PG_GETARG_TEXT_PP(2)), ',', &words);
    int count = list_length(words) + 1;
    char **arguments = palloc0((count + 1) * sizeof(char *));
    for (int i = 0; i < count; i++)
        arguments[i] = i ? list_nth(words, i - 1) : "gbm_fuzz";
    signal(SIGALRM, SIG_DFL); /* libFuzzer times inputs with it, unless it has a handler */
    PG_RETURN_INT32(LLVMFuzzerRunDriver(&count, &arguments, try_input));
}
