/* Takes the place of the kernels where there is no nvcc. */
#include "boost/device.h"

const Device *cuda_open(int ordinal)
{
    gbm_fail(SQLSTATE_NO_DEVICE, "Put nvcc on the PATH, then build and install pg_gbm again.",
             "there is no usable GPU: pg_gbm was built without CUDA");
}
