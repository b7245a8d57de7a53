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
} takt_peft_pair;

/* Moves on to the source's next pair, from a zeroed one to the first. False after the last. */
bool takt_peft_next(const takt_source *source, takt_peft_pair *pair);

/* The pair of the model's tensor of this name; its `a` is null if there is none. */
takt_peft_pair takt_peft_find(const takt_source *source, const char *weight);

/* The last parts of all its modules' names, as a list of targets. False if they do not fit. */
bool takt_peft_list_modules(const takt_source *source, char targets[TAKT_LORA_TARGETS_BYTES]);

/* Reads and checks the folder's settings, as takt_lora_read does, and opens its tensors. */
takt_status takt_source_open_peft(takt_source **source, takt_disk *disk, const char *folder,
                                  bool trains, takt_lora_record *record, takt_arena *scratch,
                                  takt_error *error);

/* PEFT may save the embedding and the head beside the adapters. Claims those that equal the
 * model's, which may be null, and refuses the others. */
takt_status takt_peft_claim_copies(takt_source *adapter, takt_source *model, takt_error *error);

#endif
