/* Files as training data: token files, or text of which each byte is a token. Several files read as
 * if their tokens were joined in order. docs/data.md has the formats. Public.
 *
 * N tokens make (N - 1) / length windows, and sequence k of a run is window k mod windows. It is a
 * pure function of k, so a position is one number, and no file is ever held in memory. */
#ifndef TAKT_FILE_DATA_H
#define TAKT_FILE_DATA_H

#include <stddef.h>

#include "takt_data.h"

#ifdef __cplusplus
extern "C" {
#endif

/* What a file without a header holds; llm.c's and NumPy's files are always read by theirs. */
typedef enum takt_file_format {
    TAKT_FILE_FORMAT_AUTO = 0,   /* bytes; a file that is plainly something else is refused */
    TAKT_FILE_FORMAT_TEXT = 1,   /* bytes, whatever they look like */
    TAKT_FILE_FORMAT_UINT16 = 2, /* little-endian, like the next */
    TAKT_FILE_FORMAT_UINT32 = 3
} takt_file_format;

/* One file of several. Set `path`; opening fills in the rest. */
typedef struct takt_file_part {
    const char *path;
    uint64_t end_token; /* the tokens of this file and of those before it */
    int file;           /* negative if it is opened for each read */
    uint32_t header_bytes;
    uint8_t token_bytes;
    bool is_signed, is_big_endian, is_text;
    uint64_t checksum; /* of its tokens' bytes */
    uint64_t stamp;    /* of its times, when it last had that checksum */
} takt_file_part;

/* What it points to must last until the data is closed. */
typedef struct takt_file_data_settings {
    const char *path; /* with `parts`, only a name for all of them */
    takt_file_format format;
    uint32_t sequence_length;
    uint32_t vocabulary; /* a token outside it is refused with its position; 0 for no check */
    bool shuffle;        /* permutes the windows anew in each epoch */
    uint64_t seed;
    const struct takt_filesystem *filesystem; /* null for the system's */
    takt_file_part *parts;                    /* null for one file */
    uint32_t part_count;
    /* Only the first so many files stay open, and a read of another opens it by its path. With 0
     * all stay open, so reading works in a process that may no longer open files. */
    uint32_t most_open;
    const char *flag;       /* what messages call the data; may be null */
    takt_progress progress; /* of opening */
    bool keeps_order;       /* undoes `shuffle`, and the shuffling of examples */
    uint32_t epochs;        /* the data ends after so many; 0 for never */
} takt_file_data_settings;

#define TAKT_MAX_DATA_FILES 65536

/* Sets `path`, `parts` and `part_count` to the files that the patterns match, as a shell would, in
 * the patterns' order and then by bytes. A pattern that matches nothing stands for itself. The list
 * lies in `memory`, which is aligned for a pointer; a file takes 48 bytes and its path. */
takt_status takt_file_data_match(takt_file_data_settings *settings, const char *const *patterns,
                                 uint32_t pattern_count, void *memory, size_t bytes,
                                 takt_error *error);

/* Read only. Threads and forked processes may share it. */
typedef struct takt_file_data {
    takt_file_data_settings settings;
    uint64_t token_count;
    uint64_t window_count;
    char identity[TAKT_IDENTITY_BYTES]; /* the size, the checksum and the order, in words */
    int file;                           /* the first one's handle */
    takt_file_part first;               /* its is_text holds for all */
} takt_file_data;

/* Reads all of the data once, for its checksum.
 * TAKT_INVALID for a path that is no regular file, a header that disagrees with its file, text
 * among token files, or too few tokens for one sequence. A failure leaves nothing open. */
takt_status takt_file_data_open(takt_file_data *data, const takt_file_data_settings *settings,
                                takt_error *error);

/* Writes sequence number `sequence` of the run, from 0, and the token after it: that is,
 * sequence_length + 1 tokens. It blocks for as long as reading them does. TAKT_INVALID if the
 * file has been rewritten since it was opened; what has been appended to it is left out. */
takt_status takt_file_data_read(const takt_file_data *data, uint64_t sequence, uint32_t *tokens,
                                takt_error *error);

/* The file as the runtime's callback. *file must stay open and in place until the runtime is
 * closed. With `epochs`, sequences of weight 0 fill the last step of each; without, the data never
 * ends. Its cursor starts with the count of sequences read, in 8 little-endian bytes. */
takt_data takt_data_from_file(takt_file_data *file);

void takt_file_data_close(takt_file_data *data);

#ifdef __cplusplus
}
#endif
#endif
