/* The GPU of this process: its context, its memory, and copies to and from it. */
#include <pthread.h>
#include <stdio.h>

#include "common.cuh"

/* Copies go through pinned buffers, which the GPU reads several times faster. They are kept for later jobs. */
constexpr size_t STAGING_BYTES = MIB;

unsigned multiprocessors, most_shared_bytes;
bool launches_early;

static int device_ordinal;
static cudaDeviceProp properties;
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER; /* guards what follows */
static bool has_context;
static void *free_staging; /* a list, linked through each buffer's first bytes */

void check_cuda(cudaError_t status, const char *action)
{
    if (status == cudaErrorMemoryAllocation)
        gbm_fail(SQLSTATE_OUT_OF_MEMORY, "Wait for other work on the GPU to end, or use the device \"cpu\".",
                 "GPU %d has too little free memory to %s", device_ordinal, action);
    if (status != cudaSuccess)
        gbm_fail(SQLSTATE_SYSTEM, "If this happens again, use the device \"cpu\" and check the GPU's driver.",
                 "GPU %d could not %s: %s", device_ordinal, action, cudaGetErrorString(status));
}

static void enter()
{
    check_cuda(cudaInitDevice(device_ordinal, cudaDeviceScheduleYield, cudaInitDeviceFlagsAreValid), "start");
    check_cuda(cudaSetDevice(device_ordinal), "start");
    /* Freed memory stays in the pool until trim, so that pages reuse what raw rows leave. */
    cudaMemPool_t pool;
    uint64_t keep_all = UINT64_MAX;
    check_cuda(cudaDeviceGetDefaultMemPool(&pool, device_ordinal), "start");
    check_cuda(cudaMemPoolSetAttribute(pool, cudaMemPoolAttrReleaseThreshold, &keep_all), "start");
    cuda_prepare_kernels();
    pthread_mutex_lock(&lock);
    has_context = true;
    pthread_mutex_unlock(&lock);
}

static size_t free_memory()
{
    size_t free, total;
    check_cuda(cudaMemGetInfo(&free, &total), "report its memory");
    return free;
}

static bool is_started()
{
    pthread_mutex_lock(&lock);
    bool answer = has_context;
    pthread_mutex_unlock(&lock);
    return answer;
}

static void describe(DeviceStatus *status)
{
    snprintf(status->name, sizeof status->name, "%.127s", properties.name);
    status->memory = (int64_t)properties.totalGlobalMem;
    status->memory_used = -1;
    if (is_started()) {
        enter();
        status->memory_used = status->memory - (int64_t)free_memory();
    }
}

/* A fault in a kernel poisons the context, and then every call fails. */
static bool is_broken()
{
    return cudaStreamSynchronize(cudaStreamPerThread) != cudaSuccess;
}

static void *allocate(size_t size)
{
    void *memory = NULL;
    if (cudaMallocAsync(&memory, size, cudaStreamPerThread) == cudaSuccess)
        return memory;
    cudaGetLastError();
    return NULL;
}

static void release(void *memory)
{
    cudaFreeAsync(memory, cudaStreamPerThread);
}

static void trim()
{
    cudaMemPool_t pool;
    if (!is_broken() && cudaDeviceGetDefaultMemPool(&pool, device_ordinal) == cudaSuccess)
        cudaMemPoolTrimTo(pool, 0);
}

static void clear(void *memory, size_t size)
{
    check_cuda(cudaMemsetAsync(memory, 0, size, cudaStreamPerThread), "clear memory");
}

static void copy(void *memory, const void *from, size_t size)
{
    check_cuda(cudaMemcpyAsync(memory, from, size, cudaMemcpyDeviceToDevice, cudaStreamPerThread), "copy memory");
}

static void *take_staging()
{
    pthread_mutex_lock(&lock);
    void *staging = free_staging;
    if (staging)
        free_staging = *(void **)staging;
    pthread_mutex_unlock(&lock);
    if (!staging)
        check_cuda(cudaMallocHost(&staging, STAGING_BYTES), "pin memory");
    return staging;
}

static void transfer(void *to, const void *from, size_t size, cudaMemcpyKind kind)
{
    void *staging = take_staging();
    bool is_upload = kind == cudaMemcpyHostToDevice;
    cudaError_t status = cudaSuccess;
    for (size_t at = 0; at < size && status == cudaSuccess; at += STAGING_BYTES) {
        size_t part = GBM_MIN(STAGING_BYTES, size - at);
        if (is_upload)
            memcpy(staging, (const char *)from + at, part);
        status = cudaMemcpyAsync(is_upload ? (char *)to + at : staging,
                                 is_upload ? staging : (const char *)from + at, part, kind, cudaStreamPerThread);
        if (status == cudaSuccess)
            status = cudaStreamSynchronize(cudaStreamPerThread);
        if (!is_upload)
            memcpy((char *)to + at, staging, part);
    }
    pthread_mutex_lock(&lock);
    *(void **)staging = free_staging;
    free_staging = staging;
    pthread_mutex_unlock(&lock);
    check_cuda(status, "finish its work");
}

static void upload(void *memory, const void *host, size_t size)
{
    transfer(memory, host, size, cudaMemcpyHostToDevice);
}

/* The driver copies pageable memory aside before it returns. */
static void post(void *memory, const void *host, size_t size)
{
    check_cuda(cudaMemcpyAsync(memory, host, size, cudaMemcpyHostToDevice, cudaStreamPerThread), "copy memory");
}

static void download(void *host, const void *memory, size_t size)
{
    transfer(host, memory, size, cudaMemcpyDeviceToHost);
}

static const Device CUDA_DEVICE = {
    .is_host = false,
    .network = &NCCL_NETWORK,
    .describe = describe,
    .copy = copy,
    .clear = clear,
    .upload = upload,
    .post = post,
    .download = download,
    .enter = enter,
    .is_started = is_started,
    .is_broken = is_broken,
    .free_memory = free_memory,
    .allocate = allocate,
    .release = release,
    .explain = cuda_explain,
    .trim = trim,
    .run_step = cuda_run_step,
    .sort = cuda_sort,
    .score = cuda_score,
    .count_entries = cuda_count_entries,
    .bin_rows = cuda_bin_rows,
    .take_gradients = cuda_take_gradients,
    .plant_trees = cuda_plant_trees,
    .pack_gradients = cuda_pack_gradients,
    .route_rows = cuda_route_rows,
    .clear_histograms = cuda_clear_histograms,
    .add_histograms = cuda_add_histograms,
    .split_nodes = cuda_split_nodes,
    .sum_leaves = cuda_sum_leaves,
};

const Device *cuda_open(int ordinal)
{
    const char *hint = "gbm_devices() lists the devices. The device \"auto\" uses a GPU only where there is one.";
    int count = 0;
    cudaError_t status = cudaGetDeviceCount(&count);
    if (status != cudaSuccess)
        gbm_fail(SQLSTATE_NO_DEVICE, hint, "there is no usable GPU: %s", cudaGetErrorString(status));
    if (ordinal >= count)
        gbm_fail(SQLSTATE_NO_DEVICE, hint, "there is no GPU %d: the server has %d", ordinal, count);
    device_ordinal = ordinal;
    check_cuda(cudaGetDeviceProperties(&properties, ordinal), "describe itself");
    multiprocessors = (unsigned)properties.multiProcessorCount;
    most_shared_bytes = (unsigned)properties.sharedMemPerBlockOptin;
    if (properties.major * 10 + properties.minor < 75 || most_shared_bytes < LEAST_SHARED_BYTES)
        gbm_fail(SQLSTATE_NO_DEVICE, hint, "GPU %d (%s) is older than Turing", ordinal, properties.name);
    if (!properties.memoryPoolsSupported)
        gbm_fail(SQLSTATE_NO_DEVICE, hint, "GPU %d (%s) does not support CUDA's memory pools", ordinal,
                 properties.name);
    return &CUDA_DEVICE;
}
