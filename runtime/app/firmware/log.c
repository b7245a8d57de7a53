#include <inttypes.h>
#include <stdarg.h>
#include <stdio.h>
#include <unistd.h>

#include "runtime/app/firmware/firmware.h"
#include "takt_line_log.h"

enum {
    REPORT_EVERY_MS = 5000
};

static takt_line_log results = {.descriptor = STDOUT_FILENO};
static takt_line_log messages = {.descriptor = STDERR_FILENO,
                                 .least_level = (TAKT_QUIET) ? TAKT_LOG_NOTICE : TAKT_LOG_INFO,
                                 .prefix = "takt: "};

takt_naming takt_program_naming(void)
{
    return TAKT_NAMING_MACROS;
}

takt_log log_sink(void)
{
    return takt_line_log_over(&messages);
}

static void write_line(takt_line_log *where, takt_log_level level, const char *line)
{
    takt_log log = takt_line_log_over(where);
    log.write(log.context, level, line);
}

void log_line(takt_log_level level, const char *format, ...)
{
    char line[TAKT_LINE_LOG_BYTES];
    va_list arguments;
    va_start(arguments, format);
    (void)vsnprintf(line, sizeof line, format, arguments);
    va_end(arguments);
    write_line(&messages, level, line);
}

void log_progress(void *context, const char *what, uint64_t done, uint64_t total)
{
    uint64_t *reported_ms = context;
    if (clock_ms() - *reported_ms >= REPORT_EVERY_MS) {
        *reported_ms = clock_ms();
        log_line(TAKT_LOG_INFO, "%s: %" PRIu64 " of %" PRIu64 " done", what, done, total);
    }
}

void log_result(const firmware_run *run, const takt_statistics *figures, bool stopped)
{
    char line[TAKT_LINE_LOG_BYTES];
    if (TAKT_JSON) {
        takt_error counts = {0};
        dataset_explain_json(&counts, &run->dataset, &run->config);
        bool evaluated = !stopped && figures->evaluation.sequences > 0;
        (void)snprintf(line, sizeof line,
                       "{\"done\": true, \"steps\": %" PRIu64 ", \"digest\": \"%016" PRIx64
                       "\", \"arena_bytes\": %" PRIu64 ", \"tokens\": %" PRIu64
                       ", \"stopped\": %s, \"resumed_step\": %" PRIu64 ", \"saved_step\": %" PRIu64
                       "%s%s%.760s}",
                       figures->steps, figures->digest, run->compiled.arena_bytes, figures->tokens,
                       stopped ? "true" : "false", figures->resumed_step, figures->saved_step,
                       evaluated ? ", \"val_loss\": " : "",
                       evaluated ? as_json_number(figures->evaluation.loss).text : "",
                       counts.message);
    } else {
        (void)snprintf(line, sizeof line, "%s at step %" PRIu64 "; digest %016" PRIx64,
                       stopped ? "stopped" : "done", figures->steps, figures->digest);
    }
    write_line(&results, TAKT_LOG_INFO, line);
}

/* A message may end in a table. */
void log_failure(const takt_error *error)
{
    const char *lead = "error: ";
    for (const char *at = error->message; *at; at += *at == '\n', lead = "") {
        size_t length = strcspn(at, "\n");
        log_line(TAKT_LOG_NOTICE, "%s%.*s", lead, (int)length, at);
        at += length;
    }
}
