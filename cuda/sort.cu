#include <cub/device/device_radix_sort.cuh>

#include "common.cuh"

void cuda_sort(Sorting *sorting, size_t count)
{
    cub::DoubleBuffer<Key> keys(sorting->keys, sorting->spare_keys);
    cub::DoubleBuffer<uint32_t> values(sorting->values, sorting->spare_values);
    check_cuda(cub::DeviceRadixSort::SortPairs(sorting->scratch, sorting->scratch_size, keys, values,
                                               (uint32_t)count, 0, 64, cudaStreamPerThread),
               "sort");
    *sorting = Sorting{keys.Current(),     keys.Alternate(), values.Current(),
                       values.Alternate(), sorting->scratch, sorting->scratch_size};
}
