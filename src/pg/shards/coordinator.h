/* Trains on a sharded table where its rows lie. The scan's team stands in for the shards', and never starts. */
#pragma once

#include "pg/training/training_scan.h"

/* Returns the shards once all have read their rows, or NIL if the rows are to be read here. */
List *read_on_shards(const TrainingScan *scan);
ByteBuffer finish_on_shards(List *shards, Team *team, const Finish *finish);
char *shards_device_name(List *shards, const Team *team);
