/* A file of examples, read from start to end through a window. */
#ifndef TAKT_IO_EXAMPLES_READER_H
#define TAKT_IO_EXAMPLES_READER_H

#include "io/disk/checksum.h"
#include "io/examples/kind.h"
#include "io/format/json.h"

/* A place between two examples, from which reading can go on once the file has grown. */
typedef struct takt_bookmark {
    uint64_t offset;
    uint64_t checksum; /* of the bytes before it */
} takt_bookmark;

enum {
    TAKT_READER_WINDOW_BYTES = TAKT_JSON_MAX_BYTES
};

typedef struct takt_reader {
    takt_checksum checksum; /* of the bytes that are passed */
    const takt_example_file *file;
    char *window; /* of which only as much is touched as the longest example needs */
    char *at, *end;
    uint64_t offset;    /* of `at` in the file */
    uint64_t read;      /* of the file's bytes */
    uint64_t lines;     /* that end before `at` */
    uint64_t line;      /* on which the last example began, from 1 */
    size_t column;      /* of `at`, from 0 */
    bool is_in_array;   /* after its '[' and before its ']' */
    bool is_unfinished; /* the file ends within an example, which is left for a later run */
    takt_bookmark mark; /* after the last example */
} takt_reader;

void takt_reader_start(takt_reader *reader, const takt_example_file *file, char *window);

/* Passes the file's bytes up to `offset`. */
takt_status takt_reader_skip(takt_reader *reader, uint64_t offset, takt_error *error);

/* Goes to the bookmark if the bytes before it are still the same, and otherwise to the start. */
takt_status takt_reader_seek(takt_reader *reader, const takt_bookmark *mark, bool *is_found,
                             takt_error *error);

/* The next JSON object, valid UTF-8, until the next call; TAKT_END after the last. */
takt_status takt_reader_record(takt_reader *reader, takt_arena *scratch, takt_json *record,
                               takt_error *error);

/* In JSON Lines, after takt_reader_record has refused an example: passes the rest of its line.
 * TAKT_END if that has no end yet. */
takt_status takt_reader_skip_line(takt_reader *reader, takt_error *error);

/* Passes `used` bytes of a document, and gives the next part: what is left of the last, and more.
 * It is valid UTF-8, without a byte-order mark, and with LF for CRLF. */
takt_status takt_reader_part(takt_reader *reader, size_t used, const char **text, size_t *bytes,
                             bool *is_last, takt_error *error);

#endif
