/* A growable run of bytes, which also serves as a list of structs. All zeros is an empty buffer. */
#pragma once

#include "model/host.h"

typedef struct ByteBuffer {
    char *data;
    size_t size, capacity;
} ByteBuffer;

void buffer_reserve(ByteBuffer *buffer, size_t capacity);
void buffer_release(ByteBuffer *buffer);
char *copy_text(const char *text, size_t length);

/* Returns the added bytes, which the caller fills. Earlier pointers into the buffer become invalid. */
static inline void *buffer_extend(ByteBuffer *buffer, size_t size)
{
    if (!buffer->data || buffer->size + size > buffer->capacity)
        buffer_reserve(buffer, GBM_MAX(buffer->size + size, buffer->capacity + buffer->capacity / 2));
    buffer->size += size;
    return buffer->data + buffer->size - size;
}

static inline void buffer_append(ByteBuffer *buffer, const void *data, size_t size)
{
    if (size)
        memcpy(buffer_extend(buffer, size), data, size);
}

#define BUFFER_PUSH(buffer, type) ((type *)buffer_extend(buffer, sizeof(type)))
#define BUFFER_ITEMS(buffer, type) ((type *)(buffer)->data)
#define BUFFER_COUNT(buffer, type) ((buffer)->size / sizeof(type))
