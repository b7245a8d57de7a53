/* Reads the files of a weight map past the page cache, and notices when one of them changes. They
 * stay open, so it does not matter what becomes of their names. One thread uses a reader at a time,
 * and calls block. */
#ifndef TAKT_IO_TENSORS_WEIGHT_READER_H
#define TAKT_IO_TENSORS_WEIGHT_READER_H

#include "io/disk/disk.h"
#include "io/tensors/weight_map.h"

enum {
    TAKT_READER_DEPTH = 16 /* transfers in flight */
};

typedef struct takt_read_file {
    takt_disk_file file;
    takt_file_facts facts; /* as mapped, but changed_ns is that of the latest look */
} takt_read_file;

typedef struct takt_weight_reader {
    takt_disk disk; /* another thread may pass it to takt_disk_watch */
    takt_read_file *files;
    uint32_t file_count;
    uint32_t turns[TAKT_READER_DEPTH]; /* the queue's buffers, in the order of their transfers */
    uint64_t started, ended;
} takt_weight_reader;

/* `total_bytes` is about what will be read, and sizes the window. */
void takt_weight_reader_reserve(takt_weight_reader *reader, takt_arena *arena,
                                const takt_weight_map *map, uint64_t total_bytes);
takt_status takt_weight_reader_open(takt_weight_reader *reader, const takt_weight_map *map,
                                    const takt_disk_options *options, takt_error *error);

/* Starts to read a range to `memory`, which lies as far into a block of TAKT_DISK_ALIGNMENT as
 * `offset` does. Whole blocks are read, so the rest of the first and of the last is overwritten. */
takt_status takt_weight_reader_start(takt_weight_reader *reader, uint32_t file, uint64_t offset,
                                     uint64_t bytes, unsigned char *memory, takt_error *error);

/* Waits for all that was started, and then refuses a file that has been written to. `status` is
 * that of starting. After a failure, only close the reader. */
takt_status takt_weight_reader_finish(takt_weight_reader *reader, uint32_t file, takt_status status,
                                      takt_error *error);

/* Both, into the reader's own window, which holds at least a row of any tensor. *data lasts until
 * the next call. */
uint64_t takt_weight_reader_window(const takt_weight_reader *reader);
takt_status takt_weight_reader_fetch(takt_weight_reader *reader, uint32_t file, uint64_t offset,
                                     uint64_t bytes, const unsigned char **data, takt_error *error);

/* What is known of a range that is read again and again. Start from all zero. */
typedef struct takt_range_check {
    uint64_t checksum;
    uint64_t changed_ns; /* the file's, when the checksum last held */
    bool is_known;
} takt_range_check;

/* A program can write to a file and set its time back. That moves changed_ns, but so does a
 * rename, so then the bytes decide. Call this after each finished read of the range. */
takt_status takt_weight_reader_confirm(const takt_weight_reader *reader, uint32_t file,
                                       takt_range_check *check, const void *data, uint64_t bytes,
                                       takt_error *error);

/* False as for takt_disk_close. */
bool takt_weight_reader_close(takt_weight_reader *reader);

#endif
