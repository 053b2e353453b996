#include "boost/option_page.h"

#include <float.h>
#include <math.h>
#include <stdio.h>

#include "boost/options.h"

static const char INTRODUCTION[] =
    "# Options\n\n"
    "<!-- `make docs` writes this page from src/boost/options.c. -->\n\n"
    "Options are one JSON object, with XGBoost's scikit-learn names and meanings. The other names are accepted "
    "too.\n"
    "An unknown name, a value out of range, one option under two names, or one that would have no effect is an "
    "error.\n";

/* Prints the names after the first `skipped`. */
static void print_names(const char *names, int skipped)
{
    for (int n = 0; *names; n++) {
        int length = main_name_length(names);
        if (n >= skipped)
            printf("%s`%.*s`", n > skipped ? ", " : "", length, names);
        names += length + (names[length] == ' ');
    }
}

static void print_values(const OptionSpec *spec)
{
    if (spec->kind == OPTION_CHOICE) {
        printf("`%.*s` | below", main_name_length(spec->choices[0]), spec->choices[0]);
    } else if (spec->kind == OPTION_NUMBER || spec->kind == OPTION_INTEGER) {
        if (!isnan(spec->initial))
            printf("%.10g", spec->initial);
        if (spec->high == DBL_MAX)
            printf(" | a number");
        else
            printf(" | %s%.10g to %s%.10g", spec->excludes_low ? "above " : "", spec->low,
                   spec->excludes_high ? "below " : "", spec->high);
    } else if (spec->kind == OPTION_BOOLEAN) {
        printf("false | true or false");
    } else {
        printf(" | %s", spec->kind == OPTION_COLUMN    ? "a name"
                        : spec->kind == OPTION_COLUMNS ? "a list of names"
                                                       : spec->form);
    }
}

static void print_choices(const OptionSpec *spec)
{
    printf("\n| `%.*s` | Other names |\n|---|---|\n", main_name_length(spec->names), spec->names);
    for (const char *const *choice = spec->choices; *choice; choice++) {
        printf("| `%.*s` | ", main_name_length(*choice), *choice);
        print_names(*choice, 1);
        puts(" |");
    }
}

void print_option_page(void)
{
    fputs(INTRODUCTION, stdout);
    for (size_t first = 0, end = 0; first < OPTION_COUNT; first = end) {
        printf("\n## %s\n\n| Option | Default | Values | Meaning | Other names |\n|---|---|---|---|---|\n",
               OPTION_SPECS[first].group);
        for (; end < OPTION_COUNT && strcmp(OPTION_SPECS[end].group, OPTION_SPECS[first].group) == 0; end++) {
            const OptionSpec *spec = &OPTION_SPECS[end];
            printf("| `%.*s` | ", main_name_length(spec->names), spec->names);
            print_values(spec);
            printf(" | %s | ", spec->description);
            print_names(spec->names, 1);
            puts(" |");
        }
        for (size_t i = first; i < end; i++)
            if (OPTION_SPECS[i].choices)
                print_choices(&OPTION_SPECS[i]);
    }
}
