#include "boost/task.h"

static void set_class_count(Task *task, uint32_t count)
{
    task->classes = (Feature){.column = task->target_column,
                              .key_count = count,
                              .keys = GBM_NEW(Key, count),
                              .levels = GBM_NEW(char *, count)};
}

static void take_classes(Task *task, const Column *target, const ColumnLevels *levels, Objective asked)
{
    const NamedLevel *kept = BUFFER_ITEMS(&levels->kept, NamedLevel);
    if (levels->distinct > MAX_CLASSES)
        gbm_fail(SQLSTATE_PROGRAM_LIMIT, TOO_MANY_CLASSES_HINT, TOO_MANY_CLASSES_MESSAGE, target->name,
                 MAX_CLASSES);
    if (levels->distinct == 1)
        gbm_fail(SQLSTATE_BAD_DATA, "A classifier needs rows of at least two classes.",
                 "target column \"%s\" has only one class: \"%.200s\"", target->name, kept[0].name);
    if (asked == OBJECTIVE_LOGISTIC && levels->distinct > 2)
        gbm_fail(SQLSTATE_BAD_DATA, "Use the objective \"multi:softprob\".",
                 "target column \"%s\" has %lu classes, and \"binary:logistic\" takes two", target->name,
                 levels->distinct);
    set_class_count(task, (uint32_t)levels->distinct);
    for (uint32_t i = 0; i < levels->distinct; i++) {
        task->classes.keys[i] = kept[i].key;
        task->classes.levels[i] = kept[i].name;
    }
    task->objective = asked == OBJECTIVE_SOFTMAX || levels->distinct > 2 ? OBJECTIVE_SOFTMAX : OBJECTIVE_LOGISTIC;
}

static void take_numbers(Task *task, const Column *target, KeyRange range, Objective asked)
{
    task->lowest = number_of_key(target->domain, range.low);
    task->highest = number_of_key(target->domain, range.high);
    task->objective = OBJECTIVE_SQUARED;
    bool is_integer = target->domain == DOMAIN_INT32 || target->domain == DOMAIN_INT64;
    if (asked == OBJECTIVE_AUTOMATIC && is_integer && task->lowest == 0 && task->highest == 1) {
        task->objective = OBJECTIVE_LOGISTIC;
        set_class_count(task, 2);
        for (int i = 0; i < 2; i++) {
            task->classes.keys[i] = i ? range.high : range.low;
            task->classes.levels[i] = copy_text(i ? "1" : "0", 1);
        }
    } else if (range.low == range.high) {
        job_report(SEVERITY_WARNING, NULL, "target column \"%s\" is constant, so the model is too", target->name);
    }
}

Task resolve_task(const Intake *intake, const ColumnLevels *levels, const Options *options)
{
    Model *model = intake->model;
    Task task = {.target_column = (uint32_t)model_find_role(model, ROLE_TARGET), .largest_weight = 1};
    Column *target = &model->columns[task.target_column];
    if (target->is_categorical)
        take_classes(&task, target, &levels[task.target_column], (Objective)options->objective);
    else
        take_numbers(&task, target, intake->ranges[task.target_column], (Objective)options->objective);
    target->is_categorical = task.classes.key_count > 0;
    int weight = model_find_role(model, ROLE_WEIGHT);
    if (weight >= 0)
        task.largest_weight = number_of_key(model->columns[weight].domain, intake->ranges[weight].high);

    const char *names = OBJECTIVE_NAMES[task.objective];
    model->objective = copy_text(names, main_name_length(names));
    model->class_count = task.classes.key_count;
    model->classes = task.classes.levels;
    model->link = task.objective == OBJECTIVE_SQUARED    ? LINK_IDENTITY
                  : task.objective == OBJECTIVE_LOGISTIC ? LINK_SIGMOID
                                                         : LINK_SOFTMAX;
    model->output_count = model->link == LINK_SOFTMAX ? model->class_count : 1;
    model->outputs = model->link == LINK_IDENTITY  ? &target->name
                     : model->link == LINK_SIGMOID ? model->classes + 1
                                                   : model->classes;
    return task;
}

double improve_base(const Task *task, double margin, double gradient, double hessian)
{
    if (task->objective == OBJECTIVE_SQUARED)
        return margin - gradient / hessian;
    /* Every row has the same probability p and the same hessian, so the sums give the class's weighted share. */
    double q, p = exact_sigmoid(margin, &q);
    if (task->objective == OBJECTIVE_LOGISTIC) {
        double shift = gradient / hessian * p * q;
        return exact_log(GBM_MAX(p - shift, 1e-12) / GBM_MAX(q + shift, 1e-12));
    }
    p = exact_exp(margin);
    return exact_log(GBM_CLAMP(p - gradient / hessian * 2 * p * (1 - p), 1e-12, 1 - 1e-12));
}
