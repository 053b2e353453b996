/* numeric's layout is private to PostgreSQL, but it is also its disk format, which pg_upgrade keeps fixed. */
#include "pg/rows/numerics.h"

#include <math.h>

#include "utils/fmgrprotos.h"
#include "utils/numeric.h"

#include "model/elementary.h"

#define FORM_MASK 0xc000
#define FORM_NEGATIVE 0x4000
#define FORM_SHORT 0x8000
#define FORM_SPECIAL 0xc000
#define SHORT_NEGATIVE 0x2000
#define SHORT_WEIGHT_NEGATIVE 0x0040
#define SHORT_WEIGHT_MASK 0x003f

/* Digits are in base 10,000. So many of them fit in 128 bits, and so many places in 67. */
#define MOST_DIGITS 9
#define MOST_PLACES 5

static const double SCALES[MOST_PLACES + 1] = {1, 1e4, 1e8, 1e12, 1e16, 1e20};

static uint16 half_word(const char *bytes, size_t number)
{
    uint16 word;
    memcpy(&word, bytes + 2 * number, sizeof word);
    return word;
}

/* The quotient keeps at least 60 bits and a mark for any remainder, so the conversion rounds it right. */
static double divide_exactly(unsigned __int128 whole, int places)
{
    int shift = whole >> 64 ? __builtin_clzll((uint64)(whole >> 64)) : 64 + __builtin_clzll((uint64)whole);
    unsigned __int128 dividend = whole << shift, divisor = (unsigned __int128)SCALES[places];
    unsigned __int128 quotient = dividend / divisor;
    return (double)(quotient | (quotient * divisor != dividend)) * power_of_two(-shift);
}

static double convert_through_text(Datum value)
{
    return strtod(DatumGetCString(DirectFunctionCall1(numeric_out, value)), NULL);
}

static pg_noinline double convert_any(Datum value)
{
    const struct varlena *stored = (struct varlena *)DatumGetPointer(value);
    if (VARATT_IS_COMPRESSED(stored) || VARATT_IS_EXTERNAL(stored))
        stored = PG_DETOAST_DATUM_PACKED(value);
    const char *bytes = VARDATA_ANY(stored);
    uint16 header = half_word(bytes, 0);
    bool is_short = (header & FORM_MASK) == FORM_SHORT;
    int first = is_short ? 1 : 2, digits = (int)(VARSIZE_ANY_EXHDR(stored) / 2) - first;
    if ((header & FORM_MASK) == FORM_SPECIAL || digits > MOST_DIGITS)
        return convert_through_text(value);

    int weight =
        is_short ? (header & SHORT_WEIGHT_MASK) - (header & SHORT_WEIGHT_NEGATIVE) : (int16)half_word(bytes, 1);
    int places = digits - 1 - weight;
    double sign = (is_short ? header & SHORT_NEGATIVE : header & FORM_NEGATIVE) ? -1 : 1;
    unsigned __int128 whole = 0;
    for (int i = 0; i < digits; i++)
        whole = whole * 10000 + half_word(bytes, first + i);
    /* One operation on two exact numbers rounds right. */
    if (whole < 1ULL << 53 && abs(places) <= MOST_PLACES)
        return sign * (places < 0 ? (double)(int64)whole * SCALES[-places] : (double)(int64)whole / SCALES[places]);
    if (places >= 0 && places <= MOST_PLACES)
        return sign * divide_exactly(whole, places);
    return convert_through_text(value);
}

/*
 * Most numbers lie in a table with a one-byte header and up to three digits. Their length, sign and weight vary
 * from row to row, so nothing here branches on them.
 */
double numeric_to_double(Datum value)
{
    const char *stored = DatumGetPointer(value), *bytes = stored + 1;
    uint32 digits = (VARSIZE_1B(stored) - 3) / 2;
    if (!VARATT_IS_1B(stored) || digits > 3)
        return convert_any(value);
    uint16 header = half_word(bytes, 0);
    uint32 places = (2U - header) & (SHORT_WEIGHT_NEGATIVE | SHORT_WEIGHT_MASK);
    if ((header & FORM_MASK) != FORM_SHORT || places > MOST_PLACES)
        return convert_any(value);
    int64 whole = 0;
    for (uint32 i = 1; i <= 3; i++)
        whole = whole * 10000 + (half_word(bytes, Min(i, digits)) & -(i <= digits));
    return double_of_bits(bits_of_double((double)whole / SCALES[places]) | (uint64)(header & SHORT_NEGATIVE) << 50);
}
