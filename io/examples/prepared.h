/* The file that preparing leaves: a header, the tokens, where each example ends, and a section for
 * each file that they came from. docs/data.md has the layout. */
#ifndef TAKT_IO_EXAMPLES_PREPARED_H
#define TAKT_IO_EXAMPLES_PREPARED_H

#include "arena/arena.h"
#include "io/disk/filesystem.h"
#include "takt_examples.h"

#define TAKT_PREPARED_MAGIC "\x89takt examples\r\n"
#define TAKT_PREPARED_VERSION 1

typedef struct takt_prepared_counts {
    uint64_t examples, tokens, learnt, empty, shortened;
} takt_prepared_counts;

typedef struct takt_prepared_header {
    char magic[16];
    uint32_t version;
    uint32_t section_count;
    takt_prepared_counts counts;
    uint32_t vocabulary; /* one more than the largest id */
    uint32_t marks;      /* all that its tokens have */
    uint64_t spellings;  /* a checksum of what the ids mean */
    uint64_t encoder;    /* and one of all that decides the tokens and their marks */
    uint64_t tokens_checksum;
    uint64_t checksum; /* of what follows the tokens, and then of the header up to here */
} takt_prepared_header;

typedef struct takt_prepared_section {
    uint64_t path; /* its checksum. This and the inode only say where to look. */
    uint64_t inode;
    uint64_t bytes, checksum; /* of the part of the file that is prepared */
    uint64_t first_token;
    takt_prepared_counts counts;
    uint64_t skipped;
    uint32_t first_skipped_line;
    uint32_t cramped_mib; /* the memory in which one of those found no room; 0 if none */
} takt_prepared_section;

static inline uint64_t takt_prepared_token_offset(uint64_t token)
{
    return takt_size_add(sizeof(takt_prepared_header), takt_size_multiply(token, sizeof(uint32_t)));
}

static inline uint64_t takt_prepared_end_offset(uint64_t tokens, uint64_t example)
{
    return takt_size_add(takt_prepared_token_offset(tokens),
                         takt_size_multiply(example, sizeof(uint64_t)));
}

bool takt_prepared_has_magic(const char head[16]);

/* Checks all of an open file, and fills *header and *examples, whose `file`, `filesystem` and
 * `name` are set. TAKT_INVALID if it is damaged or of another version. */
takt_status takt_prepared_check(takt_examples *examples, takt_prepared_header *header,
                                takt_error *error);

/* Gives the examples the counts of a header that is known to be right. */
takt_status takt_prepared_adopt(takt_examples *examples, const takt_prepared_header *header,
                                takt_error *error);

#endif
