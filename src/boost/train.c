#include "boost/train.h"

#include "boost/compact.h"
#include "boost/holdout.h"
#include "boost/storage.h"

/*
 * A job that holds so much of a GPU gives back what its raw rows left. For a smaller one that is not worth the
 * time.
 */
#define TRIMMED_BYTES (2048 * MIB)

/* The target is coded like one more feature, whose categories are the classes. */
static Binner make_binner(const Intake *intake, const Task *task, const Options *options,
                          const Storage *shared_storage)
{
    const Model *model = intake->model;
    Feature *features = GBM_NEW(Feature, tree_feature_count(model) + 1);
    for (uint32_t f = 0; f < tree_feature_count(model); f++)
        features[f] = model->features[f];
    features[tree_feature_count(model)] = task->classes;
    features[tree_feature_count(model)].column = task->target_column;
    Coder coder = coder_build(model->columns, features, tree_feature_count(model) + 1);
    gbm_free(features);

    Binner binner = {.coder = store_share_coder(intake->store, &coder),
                     .storage = *shared_storage,
                     .classes = coder.features[tree_feature_count(model)],
                     .targets = task->target_count,
                     .outputs = model->output_count,
                     .weight_scale = weight_scale(task)};
    for (Role role = 0; role < ROLE_COUNT; role++) {
        int column = model_find_role(model, role);
        binner.labels[role] =
            column < 0 ? (Label){NO_COLUMN, 0} : (Label){(uint32_t)column, model->columns[column].domain};
    }
    binner.holdout = choose_holdout(intake, task, binner.labels, options);
    return binner;
}

Booster *prepare_training(Intake *intake, TrainingRequest *request)
{
    Store *store = intake->store;
    Model *model = intake->model;
    Options *options = &request->options;
    model->rows = intake->rows;
    intake->sample_size = sample_finish(intake->sample);
    const ColumnLevels *levels = count_levels(store, &intake->levels, model->column_count);
    log_release(store, &intake->levels);
    Task *task = GBM_NEW(Task, 1);
    *task = resolve_task(intake, levels, request);
    FeatureUsage *usage = options->only_evaluates ? NULL : choose_features(intake, levels, options);
    plan_derived_features(model, task, request, &usage);
    Storage *storage = GBM_NEW(Storage, 1);
    *storage = plan_storage(model, usage);
    Storage shared_storage = store_share_storage(store, storage);
    Binner binner = make_binner(intake, task, options, &shared_storage);
    sample_release(intake->sample);

    Booster *booster = GBM_NEW(Booster, 1);
    *booster = (Booster){.store = store,
                         .device = store->device,
                         .options = options,
                         .holdout = binner.holdout,
                         .task = task,
                         .model = model,
                         .initial = request->initial};
    booster_reserve(booster, storage, &shared_storage, request->rules);
    PageNeeds needs = {binner.labels[ROLE_WEIGHT].column != NO_COLUMN,
                       request->initial || binner.labels[ROLE_OFFSET].column != NO_COLUMN ||
                           binner.labels[ROLE_EXPOSURE].column != NO_COLUMN,
                       needs_copy_numbers(intake, &binner.holdout, options)};
    booster->dataset = dataset_build(intake, &binner, &booster->work.grower, needs,
                                     request->initial ? initial_model_open(store, request->initial) : NULL);
    if (needs.copy_numbers)
        number_copies(booster->dataset, intake, binner.holdout, options);
    if (needs_lineup(task->objective))
        lineup_build(booster);
    history_open(booster);
    return booster;
}

static bool has_split(const Model *model)
{
    for (uint32_t t = 0; t < model->tree_count; t++)
        if (model->trees[t].node_count > 1)
            return true;
    return false;
}

ByteBuffer finish_training(Booster *booster)
{
    const Task *task = booster->task;
    Model *model = booster->model;
    if (booster->store->device_used > TRIMMED_BYTES)
        booster->device->trim();
    booster_run(booster);
    if (booster->options->only_evaluates || booster->options->folds) {
        model->feature_count = model->derived_count = 0;
        return model_encode(model);
    }
    if (booster->initial)
        model_prepend(model, booster->initial);
    if (!has_split(model) && (model->class_count || task->lowest != task->highest))
        job_report(SEVERITY_WARNING,
                   "The features may be constant, or min_child_weight or gamma too high for so few rows.",
                   "no split was found, so the model is constant");
    model_compact(model);
    return model_encode(model);
}
