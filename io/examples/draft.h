/* A file of prepared examples while it is written. It has no name, so a failure or a kill leaves
 * nothing. */
#ifndef TAKT_IO_EXAMPLES_DRAFT_H
#define TAKT_IO_EXAMPLES_DRAFT_H

#include "io/disk/checksum.h"
#include "io/examples/prepared.h"

enum {
    TAKT_DRAFT_TOKENS = 16 << 10
};

typedef struct takt_draft {
    takt_checksum checksum;
    takt_prepared_header
        header; /* its counts are of the tokens so far; the caller counts the last two */
    const takt_filesystem *filesystem;
    const char *folder;
    int file; /* negative until it is opened */
    uint32_t buffered;
    uint32_t tokens[TAKT_DRAFT_TOKENS];
    uint64_t ends[TAKT_DRAFT_TOKENS];
} takt_draft;

/* A new file without a name. A null `folder` is the system's for temporary files. */
takt_status takt_examples_open_unnamed(const takt_filesystem *filesystem, const char *folder,
                                       int *file, takt_error *error);

/* `filesystem` and `folder` are set. The caller closes `file`. */
takt_status takt_draft_open(takt_draft *draft, takt_error *error);

takt_status takt_draft_add(takt_draft *draft, uint32_t token, takt_error *error);

/* Marks the last token that was added. */
void takt_draft_end_example(takt_draft *draft);

/* Adds tokens of another file, as they are. */
takt_status takt_draft_copy(takt_draft *draft, const takt_examples *from, uint64_t first,
                            uint64_t count, takt_error *error);

/* Writes the tables and the header. */
takt_status takt_draft_finish(takt_draft *draft, const takt_prepared_section *sections,
                              takt_error *error);

#endif
