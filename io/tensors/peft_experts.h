/* PEFT's names for the adapters of experts. Its files call the last of a module's adapters by the
 * module's name, and the one before it `base_layer`; takt calls each by its parameter. */
#ifndef TAKT_IO_TENSORS_PEFT_EXPERTS_H
#define TAKT_IO_TENSORS_PEFT_EXPERTS_H

#include "io/format/lora.h"
#include "io/tensors/source.h"

/* Gives the tensors of a PEFT folder takt's names, and adds its `target_parameters` to `targets`.
 * False if those do not fit. */
bool takt_peft_adopt_parameters(takt_source *source, takt_json config,
                                char targets[TAKT_LORA_TARGETS_BYTES]);

/* The name that PEFT has for a tensor of the source. */
typedef struct takt_peft_name {
    char text[TAKT_TENSOR_NAME_BYTES];
} takt_peft_name;
takt_peft_name takt_peft_name_of(const takt_source *source, const char *name);

#endif
