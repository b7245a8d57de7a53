/* Reading a log of takt's own, with one JSON object on each line. Lines that are torn, unfinished
 * or too long for the buffer are passed over. */
#ifndef TAKT_IO_FORMAT_JSON_LOG_H
#define TAKT_IO_FORMAT_JSON_LOG_H

#include "io/disk/access.h"
#include "io/format/json.h"

/* Set the first three fields, zero the rest, and open `input`. */
typedef struct takt_json_log {
    takt_input input;
    char *memory; /* aligned for a pointer; a quarter of it is for the parser */
    size_t memory_bytes;

    uint64_t begin, end; /* of the latest line in the file, with its newline */
    size_t taken, filled;
} takt_json_log;

/* *line lasts until the next call. TAKT_END after the last. */
takt_status takt_json_log_next(takt_json_log *log, takt_json *line, takt_error *error);

/* A member that is a number, or else NaN. */
double takt_json_real(takt_json object, const char *key);

/* A member that is a count, or else 0. */
uint64_t takt_json_count(takt_json object, const char *key);

#endif
