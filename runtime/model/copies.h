/* The quantised copies that a layer has made of its activations, and that are still good. */
#ifndef TAKT_RUNTIME_MODEL_COPIES_H
#define TAKT_RUNTIME_MODEL_COPIES_H

#include <stddef.h>

#include "arena/size.h"
#include "takt_layer.h"

/* All on which a copy's bytes depend. It has no padding, so it can be compared as bytes. */
typedef struct takt_copy_key {
    uint64_t offset, count_offset;
    uint32_t source, count, first_row;
    uint32_t lines, terms;
    uint8_t side, transposed, pass, twins;
} takt_copy_key;

/* How a norm or an activation made a tensor, so that a copy can be made without it. */
typedef struct takt_copy_recipe {
    takt_edge edge;
    takt_tensor result, sources[3];
    uint64_t count;
    uint32_t width; /* of a norm's rows */
} takt_copy_recipe;

/* A layer's latest copies of activations, and its latest recipes. Forgetting one changes no bit. */
typedef struct takt_copies {
    struct {
        takt_copy_key key;
        uint32_t id;
    } latest[8];
    takt_copy_recipe recipes[8];
    uint32_t made, noted;
} takt_copies;

/* For each tensor that is written, and then for the kernel that wrote it. */
void takt_copies_forget(takt_copies *copies, uint32_t source);
void takt_copies_note_recipe(takt_copies *copies, const takt_kernel *kernel,
                             const takt_tensor *operands);

#endif
