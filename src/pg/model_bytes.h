/* Models as bytea. The checksum is set and verified here, with PostgreSQL's CRC-32C. */
#pragma once

#include "pg/module.h"

#include "model/model.h"

bytea *model_seal(const ByteBuffer *encoded);

/* Verifies, decodes and validates. */
Model *model_open(const bytea *sealed);
