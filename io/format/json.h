/* Parsing JSON (RFC 8259) in linear time, whatever the locale. */
#ifndef TAKT_IO_FORMAT_JSON_H
#define TAKT_IO_FORMAT_JSON_H

#include "arena/arena.h"
#include "takt_json.h"

enum {
    TAKT_JSON_MAX_BYTES = 4 << 20
};

/* Packed, so that it takes the place of the tokenizer's own token. */
typedef struct __attribute__((packed, aligned(4))) takt_json_token {
    const char *text; /* as written, with its quotes or brackets; not terminated */
    uint32_t bytes;
    uint32_t child_count; /* a key has its value as its child */
    uint32_t next;        /* how many tokens on the next sibling is, or 0 after the last */
} takt_json_token;

/* The text is one object, perhaps after a byte-order mark. TAKT_INVALID says on which line it is
 * wrong; the caller adds the file's name. */
takt_status takt_json_parse(const char *text, size_t bytes, takt_arena *scratch, takt_json *object,
                            takt_error *error);

/* The same for what Python's json module writes, in which NaN, Infinity and -Infinity are numbers.
 */
takt_status takt_json_parse_python(const char *text, size_t bytes, takt_arena *scratch,
                                   takt_json *object, takt_error *error);

/* A string's bytes, NULs too, and nothing after them. They are fewer than its token's. */
size_t takt_json_decode(takt_json string, char *result);

/* As takt_json_number, but in one try, with at most so many digits; 17 keep every bit. */
takt_words takt_json_digits(double number, int digits);

/* For an object too long to hold whole. `text` starts at its opening brace; *object gets as many
 * whole members as lie in it. With TAKT_PENDING more follow: *used_bytes are done with, and the
 * text after them has been made the start of the next part. With TAKT_OK the object has ended, and
 * only white space follows it in `text`. `offset` is the place of `text` in the whole. */
takt_status takt_json_parse_part(char *text, size_t bytes, uint64_t offset, bool more_follows,
                                 takt_arena *scratch, takt_json *object, size_t *used_bytes,
                                 takt_error *error);

#endif
