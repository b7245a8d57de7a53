/* The decoder's tensors: which a shape has, and their names and sizes. */
#ifndef TAKT_RUNTIME_MODELS_ROLES_H
#define TAKT_RUNTIME_MODELS_ROLES_H

#include "runtime/models/family.h"
#include "takt_layer.h"

typedef struct takt_role_tensor {
    char name[TAKT_NAME_BYTES];
    uint32_t rows;    /* 0 for a vector */
    uint32_t columns; /* 0 if this shape, or this block of it, has no such tensor */
} takt_role_tensor;

/* It takes a complete shape. */
takt_role_tensor takt_role_tensor_of(const takt_llama_shape *shape, takt_role role, uint32_t block);

/* With the name that it has once transformers has loaded it, which is what PEFT goes by. */
takt_role_tensor takt_role_in_memory(const takt_llama_shape *shape, const takt_role_tensor *tensor);

/* After "blk.N.", for one of a block's. */
const char *takt_role_gguf_name(takt_role role);

/* Whether it is a norm that multiplies by one more than its weight. */
bool takt_role_adds_one(const takt_llama_shape *shape, takt_role role);

#endif
