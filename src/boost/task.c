#include "boost/task.h"

static void set_class_count(Task *task, uint32_t count)
{
    task->classes = (Feature){.column = task->target_column,
                              .key_count = count,
                              .keys = GBM_NEW(Key, count),
                              .levels = GBM_NEW(char *, count)};
}

static uint32_t find_class(const Task *task, const char *name)
{
    uint32_t i = 0;
    while (i < task->classes.key_count && strcmp(task->classes.levels[i], name) != 0)
        i++;
    return i;
}

static void take_known_classes(Task *task, const Column *target, const ColumnLevels *levels, const Model *initial)
{
    set_class_count(task, initial->class_count);
    task->classes.levels = initial->classes;
    for (size_t i = 0; i < BUFFER_COUNT(&levels->kept, NamedLevel); i++) {
        const NamedLevel *level = BUFFER_ITEMS(&levels->kept, NamedLevel) + i;
        uint32_t number = find_class(task, level->name);
        if (number == initial->class_count)
            gbm_fail(SQLSTATE_BAD_DATA, "Leave such rows out with a WHERE clause, or train a new model.",
                     "target column \"%s\" holds \"%.200s\", which is not one of the model's classes", target->name,
                     level->name);
        task->classes.keys[number] = level->key;
    }
}

static void take_classes(Task *task, const Column *target, const ColumnLevels *levels)
{
    const NamedLevel *kept = BUFFER_ITEMS(&levels->kept, NamedLevel);
    if (levels->distinct == 1)
        gbm_fail(SQLSTATE_BAD_DATA, "A classifier needs rows of at least two classes.",
                 "target column \"%s\" has only one class: \"%.200s\"", target->name, kept[0].name);
    if (task->objective == OBJECTIVE_LOGISTIC && levels->distinct > 2)
        gbm_fail(SQLSTATE_BAD_DATA, "Use the objective \"multi:softprob\".",
                 "target column \"%s\" has %lu classes, and \"binary:logistic\" takes two", target->name,
                 levels->distinct);
    set_class_count(task, (uint32_t)levels->distinct);
    for (uint32_t i = 0; i < levels->distinct; i++) {
        task->classes.keys[i] = kept[i].key;
        task->classes.levels[i] = kept[i].name;
    }
    if (task->objective == OBJECTIVE_AUTOMATIC)
        task->objective = levels->distinct > 2 ? OBJECTIVE_SOFTMAX : OBJECTIVE_LOGISTIC;
}

static void take_numbers(Task *task, const Column *target, KeyRange range, const Options *options)
{
    if (target->length < 1 || target->length > MAX_CLASSES)
        gbm_fail(SQLSTATE_PROGRAM_LIMIT, NULL,
                 "target column \"%s\" holds arrays of %u elements, and must hold 1 to %d", target->name,
                 target->length, MAX_CLASSES);
    task->target_count = target->length;
    task->lowest = number_of_key(target->domain, range.low);
    task->highest = number_of_key(target->domain, range.high);
    bool is_integer = target->domain == DOMAIN_INT32 || target->domain == DOMAIN_INT64;
    if (task->objective == OBJECTIVE_AUTOMATIC)
        task->objective =
            is_integer && task->lowest == 0 && task->highest == 1 ? OBJECTIVE_LOGISTIC : OBJECTIVE_SQUARED;
    if (task->objective == OBJECTIVE_LOGISTIC && target->shape == SHAPE_SCALAR) {
        set_class_count(task, 2);
        for (int i = 0; i < 2; i++) {
            task->classes.keys[i] = i ? range.high : range.low;
            task->classes.levels[i] = copy_text(i ? "1" : "0", 1);
        }
    } else if (range.low == range.high && !options->only_evaluates) {
        job_report(SEVERITY_WARNING, NULL, "target column \"%s\" is constant, so the model is too", target->name);
    }
}

static void weigh_classes(Task *task, const ColumnLevels *levels, const TrainingRequest *request)
{
    const Options *options = &request->options;
    uint32_t count = GBM_MAX(task->classes.key_count, 2);
    if (options->num_class && options->num_class != task->classes.key_count &&
        !(options->num_class == 1 && task->objective == OBJECTIVE_LOGISTIC))
        gbm_fail(SQLSTATE_BAD_PARAMETER, "Leave the option out: the classes come from the target.",
                 "option \"num_class\" is %ld, and the target has %u classes", options->num_class,
                 task->classes.key_count);
    if (options->scale_pos_weight != 1 && task->objective != OBJECTIVE_LOGISTIC)
        gbm_fail(SQLSTATE_BAD_PARAMETER, "For more classes, use the option \"class_weight\".",
                 "option \"scale_pos_weight\" needs a target with two classes");
    if (options->scale_pos_weight == 1 && !options->balances_classes && !request->class_weights.size)
        return;

    task->class_weights = GBM_NEW(double, count);
    for (uint32_t i = 0; i < count; i++)
        task->class_weights[i] = 1;
    for (size_t i = 0; options->balances_classes && i < BUFFER_COUNT(&levels->kept, NamedLevel); i++) {
        const NamedLevel *level = BUFFER_ITEMS(&levels->kept, NamedLevel) + i;
        task->class_weights[find_class(task, level->name)] =
            (double)levels->rows / (double)(levels->distinct * level->rows);
    }
    for (size_t at = 0; at < request->class_weights.size;) {
        const ClassWeight *given = (const ClassWeight *)(request->class_weights.data + at);
        uint32_t number = find_class(task, (const char *)(given + 1));
        if (number == task->classes.key_count)
            gbm_fail(SQLSTATE_BAD_PARAMETER, "Spell each class as the target casts to text.",
                     "option \"class_weight\" names \"%.200s\", which is not a class", (const char *)(given + 1));
        task->class_weights[number] = given->weight;
        at += given->size;
    }
    task->class_weights[1] *= options->scale_pos_weight;
}

static void name_outputs(Model *model, const Task *task, const Options *options)
{
    if (model->class_count) {
        model->output_count = model->link == LINK_SIGMOID ? 1 : model->class_count;
        model->outputs = model->classes + model->class_count - model->output_count;
        return;
    }
    bool are_quantiles = task->objective == OBJECTIVE_QUANTILE;
    model->output_count = are_quantiles ? options->quantile_count : task->target_count;
    model->outputs = GBM_NEW(char *, model->output_count);
    for (uint32_t k = 0; k < model->output_count; k++) {
        char quantile[32];
        snprintf(quantile, sizeof quantile, "%.15g", are_quantiles ? options->quantiles[k] : 0);
        model->outputs[k] =
            are_quantiles ? copy_text(quantile, strlen(quantile))
                          : model_feature_name(model, &(Feature){.column = task->target_column, .element = k});
    }
}

/* The scan has checked every row, with a better message. This keeps a malformed stream out of the arithmetic. */
static void check_ranges(const Intake *intake, Objective objective)
{
    for (uint32_t c = 0; c < intake->model->column_count; c++) {
        const Column *column = &intake->model->columns[c];
        bool is_target = column->role == ROLE_TARGET && !column->is_categorical;
        if (!is_target && column->role != ROLE_WEIGHT && column->role != ROLE_OFFSET &&
            column->role != ROLE_EXPOSURE)
            continue;
        double low = number_of_key(column->domain, intake->ranges[c].low),
               high = number_of_key(column->domain, intake->ranges[c].high);
        bool ranks = is_target && objective_ranks(objective),
             may_be_negative = column->role == ROLE_OFFSET || (is_target && !ranks);
        if (column->length && !(low >= (may_be_negative ? -MAX_MAGNITUDE : 0) &&
                                high <= (ranks ? 1000 : MAX_MAGNITUDE) && intake->ranges[c].low != KEY_MISSING))
            gbm_fail(SQLSTATE_PROTOCOL, NULL, "the engine received a value of column \"%s\" that is out of range",
                     column->name);
    }
}

Task resolve_task(const Intake *intake, const ColumnLevels *levels, const TrainingRequest *request)
{
    Model *model = intake->model;
    Task task = {.objective = (Objective)request->options.objective,
                 .target_count = 1,
                 .largest_weight = 1,
                 .target_column = (uint32_t)model_find_role(model, ROLE_TARGET)};
    Column *target = &model->columns[task.target_column];
    check_ranges(intake, task.objective);
    levels += task.target_column;
    if (levels->distinct > MAX_CLASSES)
        gbm_fail(SQLSTATE_PROGRAM_LIMIT, TOO_MANY_CLASSES_HINT, TOO_MANY_CLASSES_MESSAGE, target->name,
                 MAX_CLASSES);
    if (target->is_categorical && request->initial)
        take_known_classes(&task, target, levels, request->initial);
    else if (target->is_categorical)
        take_classes(&task, target, levels);
    else
        take_numbers(&task, target, intake->ranges[task.target_column], &request->options);
    if (!task.classes.key_count &&
        (target->is_categorical || OBJECTIVE_SPECS[task.objective].family == FAMILY_MULTICLASS))
        gbm_fail(SQLSTATE_PROTOCOL, NULL, "the engine received a target without classes");
    target->is_categorical = task.classes.key_count > 0;
    weigh_classes(&task, levels, request);
    int weight = model_find_role(model, ROLE_WEIGHT);
    if (weight >= 0)
        task.largest_weight = number_of_key(model->columns[weight].domain, intake->ranges[weight].high);

    const char *names = OBJECTIVE_NAMES[task.objective];
    model->objective = copy_text(names, main_name_length(names));
    model->class_count = task.classes.key_count;
    model->classes = task.classes.levels;
    model->link = OBJECTIVE_SPECS[task.objective].link;
    name_outputs(model, &task, &request->options);
    if (request->initial && request->initial->output_count != model->output_count)
        gbm_fail(SQLSTATE_BAD_DATA, "Use the target and the quantiles that it was trained with.",
                 "the model has %u outputs, and this target gives %u", request->initial->output_count,
                 model->output_count);
    return task;
}

double weight_scale(const Task *task)
{
    return power_of_two(-GBM_MAX(exponent_of(task->largest_weight), -1000));
}

double residual_scale(const Task *task)
{
    double spread = task->highest - task->lowest;
    return power_of_two(spread > 0 ? -GBM_MAX(exponent_of(spread), -500) : 0);
}
