/* Whether a source is a table whose rows all lie on postgres_fdw servers, and how each would read its own. */
#pragma once

#include "pg/training/training_scan.h"

#include "foreign/foreign.h"
#include "lib/stringinfo.h"

/* A server's partitions. */
typedef struct Shard {
    ForeignServer *server;
    UserMapping *mapping;
    StringInfoData query; /* of the request's columns, in order */
    struct ShardLink *link;
    char *call; /* the SQL that calls gbm_shard there */
} Shard;

/* Every foreign table among a relation and its partitions. It locks none, since a query may touch few. */
List *foreign_partitions(Oid relation);

const char *option_or(List *options, const char *name, const char *otherwise);

/* Returns Shards, or NIL. For a source that reads foreign partitions, it then sets the obstacle. */
List *find_shards(const TrainingScan *scan, const char **obstacle);

/* The columns' types, spelt the same on every server. */
char *type_signature(const Source *source, List *positions);
