/* A checkpoint of adapters together with the model that they were trained on. Calls block. */
#ifndef TAKT_IO_CHECKPOINT_ADAPTED_H
#define TAKT_IO_CHECKPOINT_ADAPTED_H

#include "io/tensors/peft.h"

typedef struct takt_adapted {
    takt_source *adapter; /* a checkpoint or a PEFT folder; takt_peft_next goes through its pairs */
    takt_lora lora;
    takt_base_model *model; /* as the checkpoint has it, but where it is now */
    takt_source *base; /* null if the model was not needed and is gone, or was drawn from a seed */
    /* The head has an adapter. Where the model stores one matrix for it and the embedding, base's
     * catalogue has gained the other name, last, for the same bytes. */
    bool unties;
    float *a, *b;
} takt_adapted;

/* A PEFT folder does not know its model's identity, and keeps no copy of its files. */
static inline bool takt_adapted_is_peft(const takt_adapted *adapted)
{
    return !adapted->adapter->receipts;
}

/* Opens `model`, or with null the one at the checkpoint's last path, and refuses another model.
 * It lives in `scratch`. Close `base` afterwards, also after a failure. */
takt_status takt_adapted_open(takt_adapted *adapted, takt_source *checkpoint, const char *model,
                              bool needs_base, takt_arena *scratch, takt_error *error);

/* Before merging, once base's tensors have the names that training knew: sets `unties`, and checks
 * that each pair has its tensor. */
takt_status takt_adapted_fit(takt_adapted *adapted, takt_error *error);

/* Merges: `values` are `count` elements of one of base's tensors from its element `first`, as
 * takt_source_read gives them, and gain scale x B A if the tensor has an adapter. */
takt_status takt_adapted_add(takt_adapted *adapted, const takt_stored_tensor *tensor,
                             uint64_t first, uint64_t count, float *values, takt_error *error);

#endif
