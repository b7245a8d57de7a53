/* Reading a config.json, as transformers 4 and 5 write it. */
#ifndef TAKT_RUNTIME_MODELS_CONFIG_H
#define TAKT_RUNTIME_MODELS_CONFIG_H

#include "takt_llama_shape.h"

/* Keeps the first problem, so that keys can be read one after another. */
typedef struct takt_config_reader {
    takt_status status;
    takt_error *error;
    bool as_first_release;
} takt_config_reader;

void takt_config_refuse(takt_config_reader *reader, const char *key, takt_json value,
                        const char *remedy);

/* These take values above 0, and leave the result alone where there is none. */
void takt_config_size(takt_config_reader *reader, takt_json object, const char *key, bool required,
                      uint32_t *size);
void takt_config_number(takt_config_reader *reader, takt_json object, const char *key,
                        bool required, double *number);

/* Gives a complete shape, or leaves *shape alone. */
takt_status takt_shape_from_json(takt_json config, takt_llama_shape *shape, takt_error *error);

/* The same as release 0.1 read it. */
takt_status takt_shape_from_old_json(takt_json config, takt_llama_shape *shape, takt_error *error);

#endif
