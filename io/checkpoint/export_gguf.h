/* Writing a checkpoint as one GGUF file: its adapters, its model with them merged in, or its own
 * weights. */
#ifndef TAKT_IO_CHECKPOINT_EXPORT_GGUF_H
#define TAKT_IO_CHECKPOINT_EXPORT_GGUF_H

#include "io/checkpoint/adapted.h"
#include "io/disk/location.h"

typedef struct takt_gguf_export {
    takt_disk *disk;
    const char *path;
    takt_location run; /* the checkpoint folder */
    const takt_gguf_terms *terms;
    takt_json config;      /* that the checkpoint carries */
    takt_source *weights;  /* the checkpoint, or if it merges the model, under the trained names */
    takt_adapted *adapted; /* null unless it merges */
    const takt_lora *lora; /* null unless it writes the adapters alone */
    const takt_source *base; /* the model that those are for, as it was opened; may be null */
    const char *keys;        /* without `lora`, the GGUF file that the keys come from */
    takt_element element;    /* of the matrices that are not copied */
} takt_gguf_export;

/* The file appears whole and durable, or not at all, and never in place of another. */
takt_status takt_gguf_export_write(const takt_gguf_export *export, takt_arena scratch,
                                   uint64_t *bytes, takt_error *error);

#endif
