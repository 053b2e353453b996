#include "pg/model_bytes.h"

#include "port/pg_crc32c.h"

static uint32 checksum(const char *bytes, size_t size)
{
    pg_crc32c crc;
    INIT_CRC32C(crc);
    COMP_CRC32C(crc, bytes + sizeof(ModelHeader), size - sizeof(ModelHeader));
    FIN_CRC32C(crc);
    return crc;
}

bytea *model_seal(const ByteBuffer *encoded)
{
    bytea *sealed = palloc(VARHDRSZ + encoded->size);
    SET_VARSIZE(sealed, VARHDRSZ + encoded->size);
    memcpy(VARDATA(sealed), encoded->data, encoded->size);
    ((ModelHeader *)VARDATA(sealed))->checksum = checksum(encoded->data, encoded->size);
    return sealed;
}

Model *model_open(const bytea *sealed)
{
    const char *bytes = VARDATA_ANY(sealed);
    size_t size = VARSIZE_ANY_EXHDR(sealed);
    if (model_header(bytes, size).checksum != checksum(bytes, size))
        model_damaged("its checksum is wrong");
    Model *model = model_decode(bytes, size);
    model_validate(model);
    return model;
}
