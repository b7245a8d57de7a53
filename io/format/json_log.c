#include "io/format/json_log.h"

#include <math.h>
#include <string.h>

takt_status takt_json_log_next(takt_json_log *log, takt_json *line, takt_error *error)
{
    size_t parser_bytes = log->memory_bytes / 4;
    size_t room = log->memory_bytes - parser_bytes;
    char *buffer = log->memory + parser_bytes;
    for (bool is_whole = true;;) {
        char *text = buffer + log->taken;
        size_t held = log->filled - log->taken;
        const char *newline = memchr(text, '\n', held);
        if (newline) {
            size_t bytes = (size_t)(newline - text);
            takt_arena scratch = takt_arena_over(log->memory, parser_bytes);
            takt_error ignored;
            log->begin = log->end;
            log->end += bytes + 1;
            log->taken += bytes + 1;
            if (is_whole &&
                takt_json_parse_python(text, bytes, &scratch, line, &ignored) == TAKT_OK) {
                return TAKT_OK;
            }
            is_whole = true;
            continue;
        }
        if (held == room) {
            log->end += held;
            held = 0;
            is_whole = false;
        }
        memmove(buffer, text, held);
        /* Its writer may cut the file meanwhile, and it does not matter what it adds. */
        uint64_t offset = log->end + held;
        int got = TAKT_ACCESS(log->input.disk, read, log->input.handle, buffer + held,
                              takt_min(room - held, log->input.bytes - offset), offset);
        if (got <= 0) {
            return got == 0 ? TAKT_END : takt_fs_fail(error, got, "read", log->input.name);
        }
        log->taken = 0;
        log->filled = held + (size_t)got;
    }
}

double takt_json_real(takt_json object, const char *key)
{
    double value = NAN;
    (void)takt_json_double(takt_json_member(object, key), &value);
    return value;
}

uint64_t takt_json_count(takt_json object, const char *key)
{
    uint64_t value = 0;
    (void)takt_json_unsigned(takt_json_member(object, key), &value);
    return value;
}
