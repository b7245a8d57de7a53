/* A history's records as lines. */
#ifndef TAKT_IO_HISTORY_RECORD_H
#define TAKT_IO_HISTORY_RECORD_H

#include "io/format/json_log.h"
#include "takt_history.h"

enum {
    TAKT_HISTORY_LINE_BYTES = 6144
};

/* Writes the line of a step or an evaluation. */
void takt_history_write(takt_text *text, const takt_history_record *record);

/* Writes the first members of any line, and leaves it open. */
void takt_history_write_head(takt_text *text, const takt_history_record *record);

/* Makes *sum, a step or all zero, stand for the steps that follow it too. */
void takt_history_merge(takt_history_record *sum, const takt_history_record *next);

/* It must stay in place while it is open. takt_input_close on log.input closes it. */
typedef struct takt_history_reader {
    takt_json_log log;
    takt_history_record record; /* the latest, */
    takt_json line;             /* and its line */
    _Alignas(max_align_t) char memory[TAKT_HISTORY_LINE_BYTES * 2];
} takt_history_reader;

/* TAKT_END if there is no such file. */
takt_status takt_history_open(takt_history_reader *reader, takt_disk *disk, const char *folder,
                              const char *name, takt_error *error);

/* TAKT_END after the last. Records of kinds that a later release adds are passed over. */
takt_status takt_history_next(takt_history_reader *reader, takt_error *error);

/* takt_history_read, on a disk that may be watched. */
takt_status takt_history_visit(takt_disk *disk, const char *folder, takt_history_visitor *visit,
                               void *context, takt_error *error);

#endif
