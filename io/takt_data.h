/* Where a runtime gets its inputs. Public. */
#ifndef TAKT_DATA_H
#define TAKT_DATA_H

#include <stdbool.h>
#include <stdint.h>
#include <string.h>

#include "takt_status.h"

#ifdef __cplusplus
extern "C" {
#endif

#define TAKT_CURSOR_BYTES 64
#define TAKT_IDENTITY_BYTES 96

/* One of the inputs that the model declares with takt_layer_plane. */
typedef struct takt_batch_slot {
    const char *name;
    uint64_t sequence_bytes;
    void *values;
    bool taken;
} takt_batch_slot;

/* One microbatch for the data callback to fill. It fills the planes that it asks takt_batch_plane
 * for, and takt fills those standard ones that it does not ask for:
 *
 *     "tokens", "targets"   uint32_t   from `tokens` below; the targets are moved on by one
 *     "loss_weights"        float      1
 *     "positions"           uint32_t   0 to length - 1
 *
 * A weight says how much the prediction of its position's target counts: finite, and 0 for one that
 * is not learnt. A step's loss is the weighted mean over all its positions on all replicas. A batch
 * with no weight above 0 is passed over and makes no step; 1,000 in a row are a failure.
 *
 * Positions let several examples share a sequence. A 0 starts an example, which sees none before
 * it. So a sequence starts with 0, and each later position is 0 or the one before it plus 1. Pad
 * with zeros in all four planes, and put sequences that are all padding last, where they cost
 * least.
 *
 * Other values are a failure, and so is any other plane that the callback leaves out. */
typedef struct takt_batch {
    uint32_t *tokens; /* [sequences, length + 1]: each sequence, and the token after it */
    uint32_t sequences;
    uint32_t length;
    /* TAKT_CURSOR_BYTES of the callback's own, zero at the start of training, saved in
     * checkpoints. Move it on with each microbatch. */
    unsigned char *cursor;
    /* The microbatch is another replica's: moving the cursor is enough. Filling it does no harm. */
    bool passed_over;
    takt_batch_slot *slots; /* for takt_batch_plane */
    uint32_t slot_count;
    /* The step's sequences in earlier and in later calls; both are 0 in an evaluation. */
    uint64_t before, after;
} takt_batch;

/* Where to write `sequence_bytes` for each of the batch's sequences, during this call. Null if the
 * model has no plane of that name and size, or if the batch is passed over. */
static inline void *takt_batch_plane(const takt_batch *batch, const char *name,
                                     uint64_t sequence_bytes)
{
    for (uint32_t i = 0; i < batch->slot_count; i++) {
        takt_batch_slot *slot = &batch->slots[i];
        if (slot->sequence_bytes == sequence_bytes && strcmp(slot->name, name) == 0) {
            slot->taken = true;
            return slot->values;
        }
    }
    return NULL;
}

/* What a checkpoint says of its data. */
typedef struct takt_data_past {
    const char *identity;
    uint32_t length; /* of its sequences */
    bool has_other_seed;
    unsigned char *cursor; /* change it to the same place in this run's terms */
} takt_data_past;

typedef enum takt_data_fit {
    TAKT_DATA_SAME = 0,
    TAKT_DATA_OTHER = 1,    /* it is read from its beginning */
    TAKT_DATA_REORDERED = 2 /* the same, but it can go on only with a new epoch */
} takt_data_fit;

typedef struct takt_data {
    /* Called on the leader of each input group, for all microbatches of a step in order, and should
     * not block. TAKT_PENDING means "not yet", and it is asked again; TAKT_END means "no more", and
     * the unfinished step is dropped with the cursor put back. A failure must fill *error, and ends
     * the run once the steps before it are saved. */
    takt_status (*read)(void *context, const takt_batch *batch, takt_error *error);
    void *context;
    const char *name;     /* for messages; may be null */
    const char *identity; /* under 96 bytes; a checkpoint with another is refused; may be null */

    /* Judges a checkpoint's data on a resume, on a thread of takt's. Anything but TAKT_DATA_SAME
     * needs TAKT_CHANGE_DATA. If this is null, identities are compared and the cursor stays. */
    takt_data_fit (*resume)(void *resume_context, const takt_data_past *past);
    void *resume_context;
    /* `read` may wait for a disk, so a thread of takt's calls it, and not takt_tick. One call that
     * lasts longer than timeout_ms is a failure. */
    bool blocks;
    /* Its tokens are bytes, and nobody has said that they are meant to be. A load then refuses a
     * model that has a tokenizer. */
    bool is_presumed_text;

    /* For data that knows where it ends: how many steps are left from this cursor on. It gets
     * `context`, on any thread. May be null. */
    uint64_t (*steps_left)(void *context, const unsigned char *cursor, uint64_t step_sequences);
    /* With this, the default warmup lasts half an epoch at most; 0 for data without epochs. */
    uint64_t epoch_sequences;
    /* A load keeps a copy of these in the checkpoint folder; may be null. */
    const struct takt_examples *kept;
} takt_data;

#ifdef __cplusplus
}
#endif
#endif
