/* What the engine tells the user. */
#pragma once

#include <stdarg.h>
#include <stdint.h>
#include <stdio.h>

typedef enum Severity { SEVERITY_NOTICE, SEVERITY_WARNING, SEVERITY_ERROR } Severity;

typedef struct Report {
    uint32_t severity;
    char sqlstate[8];
    char message[1024];
    char hint[256];
} Report;

__attribute__((format(__printf__, 4, 0))) static inline Report
make_report(Severity severity, const char *sqlstate, const char *hint, const char *format, va_list values)
{
    Report report = {(uint32_t)severity, "", "", ""};
    snprintf(report.sqlstate, sizeof report.sqlstate, "%s", sqlstate);
    snprintf(report.hint, sizeof report.hint, "%s", hint ? hint : "");
    vsnprintf(report.message, sizeof report.message, format, values);
    return report;
}

typedef enum Phase { PHASE_QUEUED, PHASE_READING, PHASE_BINNING, PHASE_BOOSTING, PHASE_REFITTING } Phase;

/* The engine keeps this up to date in a file, where any session can read it. NaN is unknown. */
typedef struct Progress {
    uint32_t phase, round, rounds;
    uint64_t rows;
    double loss, seconds, seconds_left;
    char metric[32];
} Progress;

typedef struct DeviceStatus {
    char name[128];
    int64_t memory, memory_used; /* -1 when unknown */
    int32_t jobs;
} DeviceStatus;
