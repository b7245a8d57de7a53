/* Stating a complete shape as the keys of a config.json. */
#ifndef TAKT_RUNTIME_MODELS_SHAPE_TEXT_H
#define TAKT_RUNTIME_MODELS_SHAPE_TEXT_H

#include "takt_llama_shape.h"

enum {
    TAKT_KEY_TRAINS = 1,       /* its value changes the result of training */
    TAKT_KEY_STANDS_ALONE = 2, /* no other key takes its default from it */
    TAKT_KEY_IS_EXTRA = 4      /* it says what no Llama of release 0.1 did */
};

/* Equal values have equal text. */
typedef struct takt_shape_key {
    const char *name;
    uint64_t hash;          /* of the value's text */
    uint16_t offset, bytes; /* where that lies in the config.json */
    unsigned traits;
} takt_shape_key;

typedef struct takt_shape_keys {
    uint32_t count;
    takt_shape_key items[48];
} takt_shape_keys;

/* `config` is null, or gets TAKT_LLAMA_CONFIG_BYTES. */
void takt_shape_list(const takt_llama_shape *shape, takt_shape_keys *keys, char *config);

/* With the same value. */
bool takt_shape_keys_have(const takt_shape_keys *keys, const takt_shape_key *key);

/* The first key by which two complete shapes train differently, or null. */
const char *takt_shape_difference(const takt_llama_shape *a, const takt_llama_shape *b);

#endif
