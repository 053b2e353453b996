/*
 * JSON and UBJSON as one kind of tree. Arrays of numbers, which are most of a model's file, stay unread until
 * asked for.
 */
#pragma once

#include "pg/module.h"

typedef enum DocKind { DOC_NULL, DOC_BOOLEAN, DOC_NUMBER, DOC_TEXT, DOC_ARRAY, DOC_NUMBERS, DOC_OBJECT } DocKind;

/* Texts are in the database's encoding. */
typedef struct Doc {
    DocKind kind;
    uint32 count;
    char marker;      /* of UBJSON's numbers; 0 for JSON's */
    const char *key;  /* in its object */
    const char *text; /* or where its numbers begin */
    double number;
    struct Doc *first, *next;
} Doc;

/* The JSON ends with a NUL. Both must outlive the tree. */
Doc *doc_from_json(const char *json, size_t size);
Doc *doc_from_ubjson(const char *bytes, size_t size);

/* NULL if the object is NULL, or lacks that key. */
const Doc *doc_find(const Doc *object, const char *key);

/* These fail if there is no such member, or it is of another kind. A number may be written as text. */
const Doc *doc_get(const Doc *object, const char *key);
const char *doc_text(const Doc *doc);
double doc_number(const Doc *doc);
double *doc_numbers(const Doc *array, uint32 least_count);

/* The first of an array's items, which may be NULL. */
const Doc *doc_items(const Doc *array);

[[noreturn]] void fail_file(const char *format, ...) pg_attribute_printf(1, 2);

/* A whole number from `low` to below `limit`. */
int32 whole_number(double number, int32 low, int64 limit, const char *what);

/* Reads the next number, and the comma or spaces before it. */
double read_number(const char **text);

/* For the two readers. */
Doc *doc_new(DocKind kind);
void check_doc_depth(int depth);
size_t ubjson_size(char marker); /* 0 unless it is a number's */
double ubjson_number(char marker, const char *bytes);
