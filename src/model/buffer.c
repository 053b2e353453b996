#include "model/buffer.h"

void buffer_reserve(ByteBuffer *buffer, size_t capacity)
{
    if (buffer->data && capacity <= buffer->capacity)
        return;
    capacity = GBM_MAX(capacity, 64);
    char *data = gbm_alloc(capacity);
    if (buffer->data) {
        memcpy(data, buffer->data, buffer->size);
        gbm_free(buffer->data);
    }
    buffer->data = data;
    buffer->capacity = capacity;
}

void buffer_release(ByteBuffer *buffer)
{
    if (buffer->data)
        gbm_free(buffer->data);
    *buffer = (ByteBuffer){};
}

char *copy_text(const char *text, size_t length)
{
    return memcpy(gbm_alloc(length + 1), text, length);
}
