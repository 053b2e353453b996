#pragma once

#include "boost/steps/work.h"

/* A stable radix sort by key, on the host. It may swap the arrays with their spares. */
void sort_on_host(Sorting *sorting, size_t count);
