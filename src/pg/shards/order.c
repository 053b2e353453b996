/* The struct comes first, and then its buffers' contents. */
#include "pg/shards/order.h"

#define SOURCES_ID (&BUILD_ID[1])
#define BUFFERS_OF(order)               \
    {&(order).assignment.request,       \
     &(order).assignment.rules,         \
     &(order).assignment.class_weights, \
     &(order).assignment.initial,       \
     &(order).query,                    \
     &(order).types}

ByteBuffer order_pack(ShardOrder order)
{
    ByteBuffer packed = {}, *buffers[] = BUFFERS_OF(order);
    strlcpy(order.sources, SOURCES_ID, sizeof order.sources);
    buffer_extend(&packed, sizeof order);
    for (size_t i = 0; i < lengthof(buffers); i++) {
        buffer_append(&packed, buffers[i]->data, buffers[i]->size);
        buffers[i]->data = NULL;
    }
    memcpy(packed.data, &order, sizeof order);
    return packed;
}

ShardOrder order_unpack(const bytea *packed)
{
    ShardOrder order = {};
    ByteBuffer *buffers[] = BUFFERS_OF(order);
    size_t size = VARSIZE_ANY_EXHDR(packed), at = sizeof order, i = 0;
    memcpy(&order, VARDATA_ANY(packed), Min(size, sizeof order));
    bool is_alike = at <= size && strncmp(order.sources, SOURCES_ID, sizeof order.sources) == 0;
    for (; is_alike && i < lengthof(buffers) && buffers[i]->size <= size - at; at += buffers[i++]->size)
        buffers[i]->data = memcpy(gbm_alloc(buffers[i]->size + 1), VARDATA_ANY(packed) + at, buffers[i]->size);
    if (i < lengthof(buffers))
        ereport(ERROR, errcode(ERRCODE_PROTOCOL_VIOLATION),
                errmsg("its pg_gbm is not the same release as the coordinator's"));
    return order;
}
