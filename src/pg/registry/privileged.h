/*
 * Running as another role: the extension's own SQL as the owner of its tables, and recipes as their model's owner.
 */
#pragma once

#include "pg/module.h"

#include "catalog/pg_type.h"
#include "utils/builtins.h"

/* An error restores all this by itself. */
typedef struct Impersonation {
    Oid user;
    int security, settings;
} Impersonation;

Impersonation impersonate(Oid role);
void impersonation_end(Impersonation before);

/* Until the innermost NewGUCNestLevel ends, as it does with an impersonation. */
void set_for_now(const char *setting, const char *value);

typedef struct Parameter {
    Oid type;
    Datum value;
    bool is_null;
} Parameter;

#define INT_PARAMETER(number) ((Parameter){INT8OID, Int64GetDatum(number)})
#define BOOL_PARAMETER(truth) ((Parameter){BOOLOID, BoolGetDatum(truth)})
#define OID_PARAMETER(oid) ((Parameter){OIDOID, ObjectIdGetDatum(oid)})
#define POINTER_PARAMETER(type, pointer) ((Parameter){type, PointerGetDatum(pointer), (pointer) == NULL})

static inline Parameter text_parameter(const char *text)
{
    return (Parameter){TEXTOID, text ? CStringGetTextDatum(text) : (Datum)0, !text};
}

/* NaN becomes NULL. */
Parameter float_parameter(double number);

/* Returns the first row's values, detoasted, or NULL if there is none. */
NullableDatum *run_sql(const char *query, const Parameter *parameters, int count);

/* The same as the tables' owner. `function` is one of the extension's, and each @ stands for its schema. */
NullableDatum *run_registry_sql(Oid function, const char *query, const Parameter *parameters, int count);

#define REGISTRY_SQL(function, query, ...) \
    run_registry_sql(function, query, (Parameter[]){__VA_ARGS__}, lengthof(((Parameter[]){__VA_ARGS__})))

Oid registry_owner(Oid function);
