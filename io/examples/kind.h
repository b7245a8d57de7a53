/* Telling from a file's name and first bytes how it holds its examples. */
#ifndef TAKT_IO_EXAMPLES_KIND_H
#define TAKT_IO_EXAMPLES_KIND_H

#include "io/disk/filesystem.h"
#include "takt_examples.h"

typedef enum takt_example_kind {
    TAKT_KIND_DOCUMENT,
    TAKT_KIND_LINES,   /* JSON Lines */
    TAKT_KIND_OBJECTS, /* JSON objects of several lines each, as jq prints them */
    TAKT_KIND_ARRAY,
    TAKT_KIND_PREPARED,
    TAKT_KIND_TOKENS /* for takt_file_data_open */
} takt_example_kind;

typedef struct takt_example_file {
    const takt_file_data_settings *settings;
    const char *path;
    int handle;
    takt_file_facts facts; /* what is appended later is left out */
    takt_example_kind kind;
    const char *problem; /* why it cannot be read as examples, after the word "is"; or null */
} takt_example_file;

static inline uint32_t takt_example_file_count(const takt_file_data_settings *settings)
{
    return settings->parts ? settings->part_count : 1;
}

/* Opens one of the files. A failure leaves it closed. */
takt_status takt_example_file_open(takt_example_file *file, const takt_file_data_settings *settings,
                                   uint32_t index, takt_error *error);
void takt_example_file_close(takt_example_file *file);

/* All of `bytes`, or a failure. */
takt_status takt_example_file_read(const takt_example_file *file, void *memory, uint64_t bytes,
                                   uint64_t offset, takt_error *error);

/* Starts the message with the flag, the path and the line, unless that is 0. */
takt_status takt_example_file_blame(const takt_example_file *file, uint64_t line,
                                    takt_error *error);

#endif
