#include "boost/holdout.h"

#include "boost/sort.h"

/* The training metrics are measured on about so many rows. */
#define WATCHED_ROWS 10000

/* Up to so many rows times outputs, one holdout is too noisy to stop by, and folds cost little. */
#define MOST_FOLDED_CELLS 10000
#define CHOSEN_FOLDS 5

#define HOLD_OUT_NONE UINT64_MAX

typedef struct Keyed {
    Key key;
    uint32_t stratum, copies;
} Keyed;

typedef struct KeyList {
    const Holdout *holdout;
    Label target;
    Coder classes;
    Sorting sorting;
    Keyed *rows;
    size_t count;
} KeyList;

static void list_key(void *argument, const RawRow *row, uint32_t copies)
{
    KeyList *list = argument;
    uint32_t stratum = list->holdout->is_stratified
                           ? class_of(&list->classes, list->classes.features, label_key(row, list->target, 0))
                           : 0;
    list->rows[list->count] = (Keyed){holdout_key(list->holdout, row), stratum, copies};
    list->sorting.keys[list->count] = list->rows[list->count].key;
    list->sorting.values[list->count] = (uint32_t)list->count;
    list->count++;
}

/* How far a walk down one stratum's keys has come. */
typedef struct Stratum {
    double rows, above;
    Key last;
} Stratum;

/* Each boundary goes between the two keys that leave nearest to its share above it. */
static void place_boundaries(const KeyList *list, const Options *options, uint32_t strata, Key *boundaries)
{
    uint32_t count = list->holdout->parts - 1;
    Stratum *walks = GBM_NEW(Stratum, strata);
    double *misses = GBM_NEW(double, ((size_t)strata * count));
    for (size_t i = 0; i < list->count; i++)
        walks[list->rows[i].stratum].rows += list->rows[i].copies;
    for (size_t i = list->count; i-- > 0;) {
        const Keyed *row = &list->rows[list->sorting.values[i]];
        Stratum *walk = &walks[row->stratum];
        for (uint32_t b = 0; b < count && walk->above > 0 && row->key != walk->last; b++) {
            size_t at = (size_t)row->stratum * count + b;
            double miss = fabs(walk->above - walk->rows * share_above(list->holdout, options, b));
            if (boundaries[at] == HOLD_OUT_NONE || miss < misses[at]) {
                misses[at] = miss;
                boundaries[at] = row->key;
            }
        }
        walk->above += row->copies;
        walk->last = row->key;
    }
    gbm_free(walks);
    gbm_free(misses);
}

static void divide_sample(const Intake *intake, const Task *task, const Holdout *holdout, const Options *options,
                          Key *boundaries)
{
    size_t room = intake->sample_size.distinct;
    Key *keys = GBM_NEW(Key, 2 * room);
    uint32_t *numbers = GBM_NEW(uint32_t, 2 * room);
    Feature classes = task->classes;
    classes.column = task->target_column;
    KeyList list = {holdout,
                    {task->target_column, intake->model->columns[task->target_column].domain},
                    coder_build(intake->model->columns, &classes, 1),
                    {keys, keys + room, numbers, numbers + room},
                    GBM_NEW(Keyed, room)};
    sample_visit(intake->sample, list_key, &list);
    sort_on_host(&list.sorting, list.count);
    place_boundaries(&list, options, holdout->is_stratified ? classes.key_count : 1, boundaries);
    gbm_free(keys);
    gbm_free(numbers);
    gbm_free(list.rows);
}

Holdout choose_holdout(const Intake *intake, const Task *task, const Label *labels, const Options *options)
{
    Holdout holdout = {.by = labels[ROLE_HOLDOUT_GROUP].column != NO_COLUMN ? labels[ROLE_HOLDOUT_GROUP]
                                                                            : labels[ROLE_GROUP],
                       .is_hashed = true,
                       .salt = hash_mix((uint64_t)options->random_state + HASH_STEP),
                       .folds = GBM_MAX(options->folds, 1),
                       .watched_share = (float)(WATCHED_ROWS / GBM_MAX(intake->sample_size.all_distinct, 1))};
    bool by_flag = labels[ROLE_HOLDOUT_FLAG].column != NO_COLUMN;
    bool divides = !by_flag && options->validation_fraction > 0 &&
                   !(options->is_holdout_optional && intake->rows < LEAST_ROWS_TO_HOLD_OUT);
    if (by_flag || labels[ROLE_HOLDOUT_ORDER].column != NO_COLUMN) {
        holdout.by = labels[by_flag ? ROLE_HOLDOUT_FLAG : ROLE_HOLDOUT_ORDER];
        holdout.is_hashed = false;
    }
    if (divides && options->may_fold && holdout.is_hashed &&
        intake->rows * intake->model->output_count <= MOST_FOLDED_CELLS)
        holdout.folds = CHOSEN_FOLDS;
    holdout.parts = holdout.folds + (holdout.folds == 1 || !holdout.is_hashed);
    holdout.is_stratified = divides && holdout.by.column == NO_COLUMN && task->classes.key_count &&
                            intake->sample_size.distinct >= 4 * (uint64_t)task->classes.key_count;

    size_t count = (size_t)(holdout.parts - 1) * (holdout.is_stratified ? task->classes.key_count : 1);
    Key *boundaries = GBM_NEW(Key, count);
    for (size_t b = 0; b < count; b++)
        boundaries[b] = by_flag ? key_of_int32(0) : options->only_evaluates ? 0 : HOLD_OUT_NONE;
    if (divides)
        divide_sample(intake, task, &holdout, options, boundaries);
    holdout.boundaries = store_share(intake->store, boundaries, count * sizeof *boundaries);
    return holdout;
}
