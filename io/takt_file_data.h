/* A file as training data: each byte is a token. Public.
 *
 * N tokens make (N - 1) / length windows, and sequence k of a run is window k mod windows. It is a
 * pure function of k, so a position is one number, and the file is never held in memory. */
#ifndef TAKT_FILE_DATA_H
#define TAKT_FILE_DATA_H

#include "takt_data.h"

#ifdef __cplusplus
extern "C" {
#endif

/* Later releases may add formats. */
typedef enum takt_file_format {
    TAKT_FILE_FORMAT_AUTO = 0 /* bytes; a file that is plainly something else is refused */
} takt_file_format;

typedef struct takt_file_data_settings {
    const char *path; /* must last until the file is closed */
    takt_file_format format;
    uint32_t sequence_length;
    uint32_t vocabulary; /* a token outside it is refused with its position; 0 for no check */
    bool shuffle;        /* permutes the windows anew in each epoch */
    uint64_t seed;
    const struct takt_filesystem *filesystem; /* null for the system's */
    uint64_t reserved[4];                     /* zero */
} takt_file_data_settings;

/* Read only. It does not change once open, so threads and forked processes may share it. */
typedef struct takt_file_data {
    takt_file_data_settings settings;
    uint64_t token_count;
    uint64_t window_count;
    /* The size, a checksum and the order, in words. Above 64 MiB the checksum covers 256 evenly
     * spread pieces of 64 KiB, the first and the last among them, so that opening stays quick. */
    char identity[96];
    int file;
    uint64_t reserved[4];
} takt_file_data;

/* TAKT_INVALID for a path that is no regular file, or a file too short for one sequence. A failure
 * leaves nothing open. */
takt_status takt_file_data_open(takt_file_data *data, const takt_file_data_settings *settings,
                                takt_error *error);

/* Writes sequence number `sequence` of the run, from 0, and the token after it: that is,
 * sequence_length + 1 tokens. It blocks for as long as reading them does. */
takt_status takt_file_data_read(const takt_file_data *data, uint64_t sequence, uint32_t *tokens,
                                takt_error *error);

/* The file as the runtime's callback. *file must stay open and in place until the runtime is
 * closed. The data never ends. Its cursor is the count of sequences read, in 8 little-endian bytes.
 */
takt_data takt_data_from_file(takt_file_data *file);

void takt_file_data_close(takt_file_data *data);

#ifdef __cplusplus
}
#endif
#endif
