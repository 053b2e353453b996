/* A kernel for each step, with a thread for each index. */
#include "common.cuh"

constexpr unsigned THREADS = 64;

#define DEFINE_KERNEL(name, cost)                                                                \
    static __global__ void name(const __grid_constant__ Work work, size_t count)                 \
    {                                                                                            \
        await_previous_kernel();                                                                 \
        for (size_t i = blockIdx.x * THREADS + threadIdx.x; i < count; i += gridDim.x * THREADS) \
            step_##name(&work, i, (blockIdx.x + threadIdx.x) % STEP_COPIES);                     \
    }
FOR_EACH_STEP(DEFINE_KERNEL)

#define LIST_KERNEL(name, cost) name,

void cuda_run_step(Step step, const Work *work, size_t count)
{
    static void (*const KERNELS[])(Work, size_t) = {FOR_EACH_STEP(LIST_KERNEL)};
    launch(KERNELS[step], blocks_per_layer(divide_up(count, THREADS), 1, 64), THREADS, 0, *work, count);
}
