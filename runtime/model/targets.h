/* Which of a model's linear maps get an adapter. */
#ifndef TAKT_RUNTIME_MODEL_TARGETS_H
#define TAKT_RUNTIME_MODEL_TARGETS_H

#include "arena/status.h"
#include "io/format/lora.h"

/* For one description of a model. Set the first field, and zero the rest. */
typedef struct takt_targets {
    takt_lora lora;
    uint8_t matched[TAKT_LORA_TARGETS_BYTES / 2 / 8]; /* a bit for each target */
    char seen[192];                                   /* the ends of the modules' names */
} takt_targets;

/* Whether this module gets one. */
bool takt_targets_take(takt_targets *targets, takt_lora_name module, bool is_head);

/* After the last layer: refuses a target that took nothing. */
takt_status takt_targets_check(const takt_targets *targets, takt_error *error);

/* Refuses settings that are impossible for any model. */
takt_status takt_targets_check_settings(const takt_lora *lora, takt_error *error);

#endif
