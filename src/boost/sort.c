#include "boost/sort.h"

void sort_on_host(Sorting *sorting, size_t count)
{
    Key differing = 0;
    for (size_t i = 1; i < count; i++)
        differing |= sorting->keys[i] ^ sorting->keys[0];
    for (int shift = 0; shift < 64; shift += 8) {
        if (!(differing >> shift & 255))
            continue;
        const Sorting from = *sorting;
        uint32_t starts[257] = {};
        for (size_t i = 0; i < count; i++)
            starts[(from.keys[i] >> shift & 255) + 1]++;
        for (int digit = 1; digit < 256; digit++)
            starts[digit] += starts[digit - 1];
        for (size_t i = 0; i < count; i++) {
            uint32_t to = starts[from.keys[i] >> shift & 255]++;
            from.spare_keys[to] = from.keys[i];
            from.spare_values[to] = from.values[i];
        }
        *sorting =
            (Sorting){from.spare_keys, from.keys, from.spare_values, from.values, from.scratch, from.scratch_size};
    }
}
