/* Which devices a job runs on. */
#pragma once

#include "pg/module.h"

#include "model/bounds.h"

typedef enum DeviceKind { DEVICE_AUTO, DEVICE_CPU, DEVICE_CUDA } DeviceKind;

#define ALL_GPUS 0

typedef struct DeviceChoice {
    DeviceKind kind;
    int count;                 /* or ALL_GPUS */
    int gpus[MAX_LOCAL_RANKS]; /* NO_GPU for the CPU */
} DeviceChoice;

#define DEVICE_FORMS \
    "auto, cpu, cuda, cuda:all, or a list of up to " CppAsString2(MAX_LOCAL_RANKS) " numbers, as in cuda:0,1"

extern DeviceChoice gbm_device;

bool parse_devices(const char *text, DeviceChoice *choice);
char *device_name(const DeviceChoice *choice);
DeviceChoice one_device(int gpu);

/* Turns cuda:all into a list. It fails if the choice needs a GPU and this role may use none. */
DeviceChoice resolve_devices(DeviceChoice choice);
bool may_use_gpu(int gpu);

typedef enum GpuWish { WISH_NO_GPU, WISH_STARTED_GPU, WISH_ANY_GPU } GpuWish;

/* For `auto`, by whether the seconds that a GPU saves would pay for starting its context. */
GpuWish wish_for_gpu(DeviceKind kind, double seconds_saved);
