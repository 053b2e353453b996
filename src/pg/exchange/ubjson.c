/* Universal Binary JSON, draft 12. Numbers are big-endian. */
#include "pg/exchange/document.h"

#include "port/pg_bswap.h"

#include "model/hash.h"

typedef struct UbjsonReader {
    const char *next, *end;
    int depth;
} UbjsonReader;

size_t ubjson_size(char marker)
{
    static const uint8 SIZES[256] = {['i'] = 1, ['U'] = 1, ['I'] = 2, ['u'] = 2, ['l'] = 4,
                                     ['m'] = 4, ['L'] = 8, ['M'] = 8, ['d'] = 4, ['D'] = 8};
    return SIZES[(uint8)marker];
}

double ubjson_number(char marker, const char *bytes)
{
    size_t size = ubjson_size(marker);
    // NOLINTNEXTLINE(clang-analyzer-core.BitwiseShift): callers pass only markers that have a size
    uint64 bits = size == 1 ? (uint8)bytes[0] : pg_bswap64(load_short_word(bytes, size)) >> (64 - 8 * size);
    if (marker == 'd' || marker == 'D')
        return marker == 'd' ? float_of_bits((uint32)bits) : double_of_bits(bits);
    bool is_signed = marker == 'i' || marker == 'I' || marker == 'l' || marker == 'L';
    return is_signed ? (double)((int64)(bits << (64 - 8 * size)) >> (64 - 8 * size)) : (double)bits;
}

static const char *take(UbjsonReader *reader, size_t size)
{
    if (size > (size_t)(reader->end - reader->next))
        fail_file("it ends too early");
    reader->next += size;
    return reader->next - size;
}

static bool takes(UbjsonReader *reader, char marker)
{
    bool is_there = reader->next < reader->end && *reader->next == marker;
    reader->next += is_there;
    return is_there;
}

static uint32 read_count(UbjsonReader *reader)
{
    char marker = *take(reader, 1);
    if (!ubjson_size(marker))
        fail_file("its UBJSON has a length that is no number");
    return whole_number(ubjson_number(marker, take(reader, ubjson_size(marker))), 0, PG_INT32_MAX, "a length");
}

static char *read_text(UbjsonReader *reader)
{
    uint32 length = read_count(reader);
    return from_utf8(pnstrdup(take(reader, length), length));
}

static Doc *read_value(UbjsonReader *reader, char marker);

static void read_items(UbjsonReader *reader, Doc *container)
{
    char type = takes(reader, '$') ? *take(reader, 1) : '\0', end = container->kind == DOC_OBJECT ? '}' : ']';
    /* No library writes these, and a few bytes could ask for gigabytes. */
    if (type == 'T' || type == 'F' || type == 'Z')
        fail_file("its UBJSON has a list of items that take no bytes");
    bool is_counted = takes(reader, '#');
    uint32 count = is_counted ? read_count(reader) : 0;
    if (is_counted && ubjson_size(type) && container->kind == DOC_ARRAY) {
        *container = (Doc){DOC_NUMBERS, count, type, .text = take(reader, count * ubjson_size(type))};
        return;
    }
    check_doc_depth(++reader->depth);
    for (Doc **link = &container->first; is_counted ? container->count < count : !takes(reader, end);
         link = &(*link)->next) {
        const char *key = container->kind == DOC_OBJECT ? read_text(reader) : NULL;
        (*link = read_value(reader, type ? type : *take(reader, 1)))->key = key;
        container->count++;
    }
    reader->depth--;
}

static Doc *read_value(UbjsonReader *reader, char marker)
{
    Doc *doc = doc_new(marker == '{' ? DOC_OBJECT : marker == '[' ? DOC_ARRAY : DOC_NULL);
    if (doc->kind != DOC_NULL)
        read_items(reader, doc);
    else if (ubjson_size(marker))
        *doc = (Doc){DOC_NUMBER, .number = ubjson_number(marker, take(reader, ubjson_size(marker)))};
    else if (marker == 'S')
        *doc = (Doc){DOC_TEXT, .text = read_text(reader)};
    else if (marker == 'T' || marker == 'F')
        *doc = (Doc){DOC_BOOLEAN, .number = marker == 'T'};
    else if (marker != 'Z')
        fail_file("its UBJSON has the unknown marker 0x%02x", (uint8)marker);
    return doc;
}

Doc *doc_from_ubjson(const char *bytes, size_t size)
{
    UbjsonReader reader = {bytes, bytes + size};
    Doc *root = read_value(&reader, *take(&reader, 1));
    if (reader.next != reader.end)
        fail_file("other bytes follow it");
    return root;
}
