#include "boost/train.h"

#include "boost/compact.h"
#include "boost/storage.h"

/* The target is coded like one more feature, whose categories are the classes. */
static Binner make_binner(Store *store, const Model *model, const Task *task, const Storage *shared_storage)
{
    Feature *features = GBM_NEW(Feature, model->feature_count + 1);
    for (uint32_t f = 0; f < model->feature_count; f++)
        features[f] = model->features[f];
    features[model->feature_count] = task->classes;
    features[model->feature_count].column = task->target_column;
    Coder coder = coder_build(model->columns, features, model->feature_count + 1);
    gbm_free(features);

    int weight = model_find_role(model, ROLE_WEIGHT);
    return (Binner){
        .coder = store_share_coder(store, &coder),
        .storage = *shared_storage,
        .target = coder.features[model->feature_count],
        .target_domain = model->columns[task->target_column].domain,
        .weight_domain = weight < 0 ? 0 : model->columns[weight].domain,
        .weight_column = weight < 0 ? NO_COLUMN : (uint32_t)weight,
        .weight_scale = weight_scale(task),
    };
}

Booster *prepare_training(Intake *intake, const Options *options)
{
    Store *store = intake->store;
    Model *model = intake->model;
    model->rows = intake->rows;
    const ColumnLevels *levels = count_levels(store, &intake->levels, model->column_count);
    log_release(store, &intake->levels);
    Task *task = GBM_NEW(Task, 1);
    *task = resolve_task(intake, levels, options);
    const FeatureUsage *usage = choose_features(intake, levels, options);

    Storage storage = plan_storage(model, usage), shared_storage = store_share_storage(store, &storage);
    Binner binner = make_binner(store, model, task, &shared_storage);
    Booster *booster = GBM_NEW(Booster, 1);
    *booster = (Booster){.store = store, .options = options, .task = task, .model = model};
    booster_reserve(booster, &storage, &shared_storage);
    booster->dataset = dataset_build(intake, &binner, &booster->grower);

    uint32_t unused; /* a download waits for the binning, so that it counts as reading */
    store->device->download(&unused, booster->grower.magnitudes, sizeof unused);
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
    booster_run(booster);
    bool has_constant_target = task->objective == OBJECTIVE_SQUARED && task->lowest == task->highest;
    if (!has_split(booster->model) && !has_constant_target)
        job_report(SEVERITY_WARNING,
                   "The features may be constant, or min_child_weight or gamma too high for so few rows.",
                   "no split was found, so the model is constant");
    model_compact(booster->model);
    return model_encode(booster->model);
}
