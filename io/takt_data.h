/* Where a runtime gets its tokens. Public. */
#ifndef TAKT_DATA_H
#define TAKT_DATA_H

#include <stdbool.h>
#include <stdint.h>

#include "takt_status.h"

#ifdef __cplusplus
extern "C" {
#endif

#define TAKT_CURSOR_BYTES 64

/* One microbatch for the data callback to fill. */
typedef struct takt_batch {
    uint32_t *tokens; /* [sequences, length + 1]: each sequence, and the token after it */
    uint32_t sequences;
    uint32_t length;
    /* TAKT_CURSOR_BYTES of the callback's own, zero at the start of training, saved in
     * checkpoints. Move it on with each microbatch. */
    unsigned char *cursor;
    /* The microbatch is another replica's: moving the cursor is enough. Filling it does no harm. */
    bool passed_over;
} takt_batch;

typedef struct takt_data {
    /* Called on the leader of each input group, for all microbatches of a step in order, and should
     * not block. TAKT_PENDING means "not yet", and it is asked again; TAKT_END means "no more", and
     * the unfinished step is dropped with the cursor put back. A failure must fill *error, and ends
     * the run. */
    takt_status (*read)(void *context, const takt_batch *batch, takt_error *error);
    void *context;
    const char *name;     /* for messages; may be null */
    const char *identity; /* under 96 bytes; a checkpoint with another is refused; may be null */
} takt_data;

#ifdef __cplusplus
}
#endif
#endif
