/* The errors that model/host.h asks for, and the encoding of texts, in a backend. */
#include "pg/module.h"

#include "lib/stringinfo.h"
#include "mb/pg_wchar.h"

#include "pg/client/engine_client.h"

char *to_utf8(const char *text)
{
    return pg_server_to_any(text, (int)strlen(text), PG_UTF8);
}

char *from_utf8(const char *text)
{
    return pg_any_to_server(text, (int)strlen(text), PG_UTF8);
}

/* A long text may have been cut inside a character. */
char *report_text(const char *text)
{
    return from_utf8(pnstrdup(text, pg_encoding_verifymbstr(PG_UTF8, text, (int)strlen(text))));
}

void raise_report(const Report *report)
{
    const char *code = report->sqlstate, *message = report_text(report->message), *hint = report_text(report->hint);
    int level = report->severity == SEVERITY_ERROR     ? ERROR
                : report->severity == SEVERITY_WARNING ? WARNING
                                                       : NOTICE;
    ereport(level, errcode(MAKE_SQLSTATE(code[0], code[1], code[2], code[3], code[4])),
            errmsg_internal("%s", message), hint[0] ? errhint("%s", hint) : 0);
}

void gbm_fail(const char *sqlstate, const char *hint, const char *format, ...)
{
    va_list values;
    va_start(values, format);
    Report report = make_report(SEVERITY_ERROR, sqlstate, hint, format, values);
    va_end(values);
    raise_report(&report);
    pg_unreachable();
}
