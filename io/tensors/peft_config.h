/* PEFT's adapter_config.json. */
#ifndef TAKT_IO_TENSORS_PEFT_CONFIG_H
#define TAKT_IO_TENSORS_PEFT_CONFIG_H

#include "arena/status.h"
#include "takt_lora.h"

/* As `exclude_modules`, it keeps PEFT out of a vision tower, whose maps have the same names. */
#define TAKT_PEFT_TOWER "model[.](?!language_model[.]).*"

/* The key of `rank_pattern` and `alpha_pattern` that PEFT writes for experts. */
#define TAKT_PEFT_DOUBLED ".*\\.gate_up_proj"

/* Fills *record but for its targets. Refuses by name a key that asks for more than takt builds;
 * dropout matters only to one who `trains`. */
takt_status takt_peft_config_read(takt_json config, bool trains, takt_lora_record *record,
                                  takt_error *error);

#endif
