/* A strict check of JSON's grammar. jsmn lets missing commas and malformed numbers through, and
 * takes quadratic time on deep nesting, so it is only ever given text that has passed here. */
#ifndef TAKT_IO_FORMAT_JSON_GRAMMAR_H
#define TAKT_IO_FORMAT_JSON_GRAMMAR_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

enum {
    TAKT_JSON_MAX_TOKENS = 1 << 17, /* keys, values, arrays and objects together */
    TAKT_JSON_MAX_DEPTH = 32
};

typedef struct takt_json_scan {
    const char *problem; /* null if the text is one object between white space */
    size_t position;     /* of the problem: the text's length if it only ends too soon */
    uint32_t tokens;
    size_t last_comma; /* between the outermost members, before the problem; 0 if there is none */
    uint32_t tokens_before_comma;
} takt_json_scan;

takt_json_scan takt_json_check(const char *text, size_t bytes, bool allows_non_finite);

/* Of the first object alone. Without a problem, `position` is just after it. */
takt_json_scan takt_json_check_first(const char *text, size_t bytes, bool allows_non_finite);

#endif
