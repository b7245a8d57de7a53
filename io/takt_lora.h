/* Low-rank adapters: their settings, and how a PEFT folder gives them. Public. */
#ifndef TAKT_LORA_H
#define TAKT_LORA_H

#include "takt_model_folder.h"

#ifdef __cplusplus
extern "C" {
#endif

#define TAKT_LORA_MAX_RANK 4096
#define TAKT_LORA_TARGETS_BYTES 1024

/* The adapter of the module M is the two tensors PREFIX M A, [rank, inputs], and PREFIX M B,
 * [outputs, rank], in checkpoints as in PEFT's files. */
#define TAKT_LORA_PREFIX "base_model.model."
#define TAKT_LORA_A ".lora_A.weight"
#define TAKT_LORA_B ".lora_B.weight"

/* A linear map x W' with an adapter is x W' + scale x A' B'. */
typedef struct takt_lora {
    uint32_t rank; /* 0 for no adapters; else all other weights are frozen */
    bool is_rslora;
    double alpha; /* 0 for 2 x rank */
    /* Names with commas between them, in under TAKT_LORA_TARGETS_BYTES. Each takes the modules that
     * are so named or end in a dot and it. "all-linear", like null, takes all but a head. */
    const char *targets;
} takt_lora;

/* alpha / rank, or with is_rslora alpha / sqrt(rank). */
double takt_lora_scale(const takt_lora *lora);

/* The same settings as a file gives them, with room for their text. */
typedef struct takt_lora_record {
    uint32_t rank;
    bool is_rslora;
    double alpha;
    char targets[TAKT_LORA_TARGETS_BYTES];
} takt_lora_record;

/* It points into *record. */
takt_lora takt_lora_of(const takt_lora_record *record);

/* Reads the settings of a PEFT folder, in TAKT_FILE_SCRATCH_BYTES of scratch memory. An option that
 * would change the result and is not built is TAKT_INVALID, by name; its dropout is one only if the
 * caller `trains`. It blocks, and any thread may call. */
takt_status takt_lora_read(const char *folder, bool trains, void *scratch, size_t scratch_bytes,
                           takt_lora_record *record, takt_error *error);

#ifdef __cplusplus
}
#endif
#endif
