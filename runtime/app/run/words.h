/* Errors, numbers and users' text, as the programs write them. */
#ifndef TAKT_RUN_WORDS_H
#define TAKT_RUN_WORDS_H

#include <stdint.h>

#include "takt_kernel.h"
#include "takt_status.h"

#define COUNT_OF(array) (sizeof(array) / sizeof((array)[0]))

/* Adds to the end of the message; what does not fit is cut. Write a setting as its flag. */
void explain(takt_error *error, const char *format, ...) __attribute__((format(printf, 2, 3)));

/* Starts a new message and yields the status: `return fail(error, TAKT_IO, ...)`. */
#define fail(error, failure, ...)                                                                  \
    (*(error) = (takt_error){.status = (failure)}, explain((error), __VA_ARGS__), (failure))
#define refuse(error, ...) fail((error), TAKT_INVALID, __VA_ARGS__)

static inline int exit_status_of(takt_status status)
{
    return status == TAKT_OK ? 0 : status == TAKT_INVALID || status == TAKT_NO_SPACE ? 2 : 1;
}

/* A short text by value, for use as an argument: `as_bytes(n).text`. */
typedef struct words {
    char text[32];
} words;

words as_bytes(double bytes);      /* "912 B", "7.00 MiB" */
words as_count(double count);      /* "912", "18.2k", "1.25M" */
words as_duration(double seconds); /* "0.12 ms", "4.2 s", "3m07s", "2d05h" */

const char *dtype_name(takt_dtype dtype);

/* Nine significant digits, or null for what JSON cannot hold. */
words as_json_number(double value);

/* Both go to standard output. The first makes a JSON string, with U+FFFD for a byte that is not
 * UTF-8. The second shows control characters as '?'. */
void print_json_string(const char *text);
void print_plain(const char *text);

#endif
