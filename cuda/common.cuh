/* What the kernels share, and the operations of the CUDA device; boost/device.h says what each does. */
#pragma once

#include <cuda_runtime.h>

#include "boost/device.h"

constexpr unsigned WARP = 32, WHOLE_WARP = 0xffffffffU;

#if __CUDA_ARCH__ == 800 || __CUDA_ARCH__ == 900 || __CUDA_ARCH__ == 1000
#define MULTIPROCESSOR_THREADS 2048
#elif __CUDA_ARCH__ > 800
#define MULTIPROCESSOR_THREADS 1536
#else
#define MULTIPROCESSOR_THREADS 1024
#endif

/*
 * Leaves registers for that many blocks on a multiprocessor, or for as many as this architecture can run at once.
 */
#define RESIDENT(threads, blocks) __launch_bounds__(threads, GBM_MIN(blocks, MULTIPROCESSOR_THREADS / (threads)))

/* CUDA's limit on a grid's second and third dimensions. */
constexpr unsigned MOST_GRID_LAYERS = 65535;

/* Of shared memory for a block: what the kernels need, and what this GPU has. */
constexpr unsigned LEAST_SHARED_BYTES = 64 * KIB;
extern unsigned most_shared_bytes;

extern unsigned multiprocessors;
extern bool launches_early;

/*
 * Every kernel begins with this. From Hopper on, a kernel is launched while the one before it still runs, and waits
 * here, which hides most of the gap between them.
 */
__device__ inline void await_previous_kernel()
{
#if __CUDA_ARCH__ >= 900
    cudaGridDependencySynchronize();
    cudaTriggerProgrammaticLaunchCompletion();
#endif
}

void check_cuda(cudaError_t status, const char *action);

/*
 * Each thread of the engine has a stream of its own, so jobs share the GPU without waiting for one another.
 * Arguments are converted to the kernel's parameter types first.
 */
template <typename T> struct Exactly {
    using Type = T;
};

template <typename... Parameters>
void launch(void (*kernel)(Parameters...), dim3 grid, unsigned threads, size_t shared_bytes,
            typename Exactly<Parameters>::Type... arguments)
{
    if (grid.x == 0 || grid.y == 0 || grid.z == 0)
        return;
    cudaLaunchAttribute early = {};
    early.id = cudaLaunchAttributeProgrammaticStreamSerialization;
    early.val.programmaticStreamSerializationAllowed = 1;
    cudaLaunchConfig_t shape = {grid, threads, shared_bytes, cudaStreamPerThread, &early, launches_early};
    check_cuda(cudaLaunchKernelEx(&shape, kernel, arguments...), "start a kernel");
}

/* Blocks for each of `layers` equal loads of `tiles`, so that all of them together fill the GPU about once. */
inline unsigned blocks_per_layer(size_t tiles, size_t layers, unsigned blocks_per_multiprocessor)
{
    return (unsigned)GBM_MIN(tiles, GBM_MAX(multiprocessors * blocks_per_multiprocessor / layers, 1));
}

__device__ inline unsigned lane_id()
{
    return threadIdx.x % WARP;
}

__device__ inline void atomic_add(int64_t *total, int64_t value)
{
    atomicAdd((unsigned long long *)total, (unsigned long long)value);
}

__device__ inline void atomic_add(Sums *sums, Sums added)
{
    atomic_add(&sums->g, added.g);
    atomic_add(&sums->h, added.h);
}

/* Shared memory has no 64-bit addition, and two halves with a carry beat the loop that stands in for one. */
__device__ inline void shared_add(uint32_t *low, uint32_t *high, int64_t value)
{
    uint32_t before = atomicAdd(low, (uint32_t)value);
    atomicAdd(high, (uint32_t)(value >> 32) + (before + (uint32_t)value < before));
}

__device__ inline void shared_add(int64_t *total, int64_t value)
{
    shared_add((uint32_t *)total, (uint32_t *)total + 1, value);
}

__device__ inline void shared_add(Sums *sums, Sums added)
{
    shared_add(&sums->g, added.g);
    shared_add(&sums->h, added.h);
}

template <typename T> __device__ inline T warp_sum(T value)
{
    for (unsigned distance = WARP / 2; distance; distance /= 2)
        value += __shfl_xor_sync(WHOLE_WARP, value, distance);
    return value;
}

/* The sum over this lane and those below it. */
template <typename T> __device__ inline T warp_scan(T value)
{
    for (unsigned distance = 1; distance < WARP; distance *= 2) {
        T lower = __shfl_up_sync(WHOLE_WARP, value, distance);
        value += lane_id() >= distance ? lower : 0;
    }
    return value;
}

__device__ inline Sums warp_sum(Sums sums)
{
    return make_sums(warp_sum(sums.g), warp_sum(sums.h));
}

extern const Network NCCL_NETWORK;

void cuda_prepare_kernels();

void cuda_score(const Scorer *scorer, const BlockHeader *block, Span rows, uint32_t *codes, uint32_t code_rows,
                int64_t *sums);
void cuda_explain(const Scorer *scorer, const Explainer *explainer, const BlockHeader *block, Span rows,
                  uint32_t *codes, uint32_t code_rows, int64_t *contributions);
void cuda_count_entries(const Binner *binner, const BlockHeader *block, uint32_t rows, uint32_t *total);
void cuda_bin_rows(const Binner *binner, const BlockHeader *block, Span rows, const Page *page, uint32_t page_row);
void cuda_take_gradients(const Grower *grower, const Page *page);
void cuda_plant_trees(const Grower *grower);
void cuda_pack_gradients(const Grower *grower, const Page *page);
void cuda_route_rows(const Grower *grower, const Page *page, Level level);
void cuda_clear_histograms(const Grower *grower, Level level);
void cuda_add_histograms(const Grower *grower, const Page *page, Level level);
void cuda_split_nodes(const Grower *grower, Level level);
void cuda_sum_leaves(const Grower *grower, const Page *page, uint32_t depth, uint32_t node_bound);
void cuda_run_step(Step step, const Work *work, size_t count);
void cuda_sort(Sorting *sorting, size_t count);
