/* A PEFT folder as a source of tensors, and the adapters among a source's tensors. */
#ifndef TAKT_IO_TENSORS_PEFT_H
#define TAKT_IO_TENSORS_PEFT_H

#include "io/format/lora.h"
#include "io/tensors/model_folder.h"

#define TAKT_ADAPTER_WEIGHTS_NAME "adapter_model.safetensors"

/* One module's adapter. */
typedef struct takt_peft_pair {
    takt_lora_name module;       /* such as model.layers.0.self_attn.q_proj */
    const takt_stored_tensor *a; /* [rank, inputs] */
    const takt_stored_tensor *b; /* [outputs, rank] */
    /* Of experts, a is [experts x rank, inputs] and b is [outputs, rank x experts], and these of
     * its rows serve the weight that was asked for. */
    uint32_t first_output, outputs;
} takt_peft_pair;

/* Whether the gate and the up projection of experts share it. */
static inline bool takt_peft_is_shared(takt_peft_pair pair)
{
    return takt_lora_is_of_experts(pair.module) &&
           !takt_lora_is(takt_lora_last(pair.module), TAKT_LORA_DOWN);
}

/* Moves on to the source's next pair, from a zeroed one to the first. False after the last. */
bool takt_peft_next(const takt_source *source, takt_peft_pair *pair);

/* Whether the tensor is the A or the B of a pair. */
bool takt_peft_is_paired(const takt_source *source, const takt_stored_tensor *tensor);

/* The pair of the model's tensor of this name; its `a` is null if there is none. */
takt_peft_pair takt_peft_find(const takt_source *source, const char *weight);

/* Reads a rectangle of one expert's B, [outputs, rank]; any other module is one expert. `values`
 * has room for the rectangle. */
takt_status takt_peft_read_b(takt_source *source, takt_peft_pair pair, uint32_t experts,
                             uint32_t expert, takt_rectangle part, float *values,
                             takt_error *error);

/* Whether the target takes a module that has an adapter here, and that is no expert's. */
bool takt_peft_has_target(const takt_source *source, takt_lora_name target);

/* The last parts of those modules' names, as a list of targets. False if they do not fit. */
bool takt_peft_list_modules(const takt_source *source, char targets[TAKT_LORA_TARGETS_BYTES]);

/* Reads and checks the folder's settings, as takt_lora_read does, and opens its tensors. */
takt_status takt_source_open_peft(takt_source **source, takt_disk *disk, const char *folder,
                                  bool trains, takt_lora_record *record, takt_arena *scratch,
                                  takt_error *error);

/* PEFT may save the embedding and the head beside the adapters. Claims those that equal the
 * model's, which may be null, and refuses the others. */
takt_status takt_peft_claim_copies(takt_source *adapter, takt_source *model, takt_error *error);

#endif
