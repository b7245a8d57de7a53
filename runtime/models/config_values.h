/* Reading single values of a config.json, or of a GGUF file's keys. */
#ifndef TAKT_RUNTIME_MODELS_CONFIG_VALUES_H
#define TAKT_RUNTIME_MODELS_CONFIG_VALUES_H

#include "runtime/models/keys.h"

/* Keeps the first problem, so that keys can be read one after another. */
typedef struct takt_config_reader {
    takt_status status;
    takt_error *error;
    bool as_first_release;
} takt_config_reader;

void takt_config_refuse(takt_config_reader *reader, const char *key, takt_json value,
                        const char *remedy);

/* Within 32 bits either side of 0. Some tools write 64 as 64.0. */
bool takt_config_whole(takt_json value, int64_t *whole);

/* These take values above 0, and leave the result alone where there is none. */
void takt_config_size(takt_config_reader *reader, takt_json object, const char *key, bool required,
                      uint32_t *size);
void takt_config_number(takt_config_reader *reader, takt_json object, const char *key,
                        bool required, double *number);

bool takt_config_flag(takt_config_reader *reader, takt_json object, const char *key, bool usual);

/* Reads a row of keys.h from the member `name`. Leaves its field alone where there is none. */
void takt_config_key(takt_config_reader *reader, takt_json object, const char *name, takt_key key,
                     takt_llama_shape *shape);

/* Refuses any other number. */
void takt_config_require(takt_config_reader *reader, takt_json object, const char *key,
                         double wanted, const char *remedy);

/* As Python tests a list or a dictionary. */
static inline bool takt_config_is_empty(takt_json value)
{
    return !takt_json_is_set(value) || (value.kind >= TAKT_JSON_ARRAY && value.count == 0);
}

#endif
