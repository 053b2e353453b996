/* The stated limits. docs/operations.md lists them for users. */
#pragma once

#define MAX_CLASSES 1024
#define MAX_TREE_DEPTH 64
#define MAX_RANKS 256      /* shards of one job */
#define MAX_LOCAL_RANKS 16 /* devices of one job on one host */
#define MAX_ROUNDS 1000000
#define MAX_BINS 65536
#define MAX_LEVELS (1 << 20)         /* categories or sparse features kept for one column */
#define MAX_ARRAY_LENGTH 100000      /* elements of one dense array */
#define MAX_ROWS 4000000000ULL       /* row counters are 32 bits wide */
#define MAX_EXPLAINED_EDGES 10000000 /* about a model's nodes; each takes 208 bytes */
#define MAX_MAGNITUDE 1e60           /* of a target or a weight, so that gains stay finite */
#define MAX_MODEL_BYTES 1000000000   /* a bytea ends at 1 GB */

/* A scanning process checks the classes that it meets, and the engine checks them all. */
#define TOO_MANY_CLASSES_MESSAGE "target column \"%s\" has more than %d classes"
#define TOO_MANY_CLASSES_HINT "To predict a quantity, use a numeric target and a regression objective."
