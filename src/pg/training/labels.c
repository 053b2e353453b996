#include "pg/training/labels.h"

#include <math.h>

#include "common/shortest_dec.h"

#include "model/bounds.h"

Labels labels_open(Encoder *encoder, Objective objective)
{
    Labels labels = {.objective = objective};
    for (uint32 c = 0; c < encoder->model->column_count; c++) {
        const Column *column = &encoder->model->columns[c];
        labels.readers[column->role] = &encoder->readers[c];
        labels.has_others |=
            column->role > ROLE_WEIGHT && column->role != ROLE_CANDIDATE && column->role != ROLE_LEFT_OUT;
    }
    return labels;
}

[[noreturn]] static void fail_value(const ColumnReader *reader, const char *part, bool is_null, double number,
                                    const char *expected)
{
    ereport(ERROR, errcode(is_null ? ERRCODE_NULL_VALUE_NOT_ALLOWED : ERRCODE_NUMERIC_VALUE_OUT_OF_RANGE),
            errmsg("%s column \"%s\" holds %s", part, reader->name,
                   is_null                                  ? "NULL"
                   : reader->value.domain == DOMAIN_FLOAT32 ? float_to_shortest_decimal((float)number)
                                                            : double_to_shortest_decimal(number)),
            errdetail("It must be %s.", expected),
            errhint("Mend such rows, or leave them out with a WHERE clause."));
}

static double number_of(const ColumnReader *reader, Key key)
{
    return key == KEY_MISSING ? NAN : number_of_key(reader->value.domain, key);
}

static double number_in(const RawRow *row, const ColumnReader *reader, uint32 element)
{
    return number_of(reader, row_key(row, reader->number, element, reader->words));
}

bool row_is_used(const Labels *labels, const Datum *values, const bool *nulls, RowCounts *counts)
{
    ColumnReader *weight = labels->readers[ROLE_WEIGHT];
    if (nulls[labels->readers[ROLE_TARGET]->position]) {
        counts->without_target++;
        return false;
    }
    if (!weight)
        return true;
    bool is_null = nulls[weight->position];
    double amount = is_null ? NAN : number_of(weight, read_key(&weight->value, values[weight->position]));
    if (!(amount >= 0 && amount <= MAX_MAGNITUDE))
        fail_value(weight, "weight", is_null, amount, "a number from 0 to " CppAsString2(MAX_MAGNITUDE));
    counts->without_weight += amount == 0;
    return amount > 0;
}

static void check_target(const Labels *labels, const RawRow *row)
{
    const ColumnReader *target = labels->readers[ROLE_TARGET];
    const ObjectiveSpec *spec =
        &OBJECTIVE_SPECS[target->value.is_categorical ? OBJECTIVE_AUTOMATIC : labels->objective];
    if (target->value.is_categorical && target->value.domain > DOMAIN_FLOAT64)
        return;
    for (uint32 element = 0; element < row->slots[target->number].length; element++) {
        double number = number_in(row, target, element);
        if (!(number >= spec->low && number <= spec->high) || (spec->excludes_low && number == spec->low))
            fail_value(target, "target", false, number,
                       psprintf("a number %s %g and at most %g for this objective",
                                spec->excludes_low ? "above" : "of at least", spec->low, spec->high));
    }
}

static void check_number(const Labels *labels, Role role, const RawRow *row, const bool *nulls, const char *part,
                         double low, double high, const char *expected)
{
    const ColumnReader *reader = labels->readers[role];
    double number = reader ? number_in(row, reader, 0) : low;
    if (reader && !(number >= low && number <= high))
        fail_value(reader, part, nulls[reader->position], number, expected);
}

static void check_survival(const Labels *labels, const RawRow *row, const bool *nulls)
{
    const ColumnReader *target = labels->readers[ROLE_TARGET], *upper = labels->readers[ROLE_TARGET_UPPER];
    double earliest = number_in(row, target, 0), latest = upper ? number_in(row, upper, 0) : INFINITY;
    if (upper && !nulls[upper->position] && !(latest >= earliest))
        fail_value(upper, "target_upper", false, latest, "NULL, or at least the target");
    bool is_exact = upper ? latest == earliest : number_in(row, labels->readers[ROLE_EVENT], 0) != 0;
    if (is_exact && earliest == 0)
        fail_value(target, "target", false, earliest, "above 0 where the time of the event is known");
}

void check_labels(const Labels *labels, const RawRow *row, const bool *nulls)
{
    check_target(labels, row);
    if (!labels->has_others)
        return;
    check_number(labels, ROLE_OFFSET, row, nulls, "offset", -MAX_MAGNITUDE, MAX_MAGNITUDE, "a finite number");
    check_number(labels, ROLE_EXPOSURE, row, nulls, "exposure", 1e-300, MAX_MAGNITUDE, "a finite number above 0");
    check_number(labels, ROLE_EVENT, row, nulls, "event", 0, 1, "true, false, 1 or 0");
    const ColumnReader *group = labels->readers[ROLE_GROUP];
    if (group && nulls[group->position])
        fail_value(group, "group", true, 0, "a value that the rows ranked together share");
    if (labels->objective == OBJECTIVE_AFT)
        check_survival(labels, row, nulls);
}
