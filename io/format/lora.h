/* What the settings of adapters mean, and the names of their tensors. */
#ifndef TAKT_IO_FORMAT_LORA_H
#define TAKT_IO_FORMAT_LORA_H

#include "takt_lora.h"

#define TAKT_LORA_ALL "all-linear"

/* The adapters of experts are the modules M.experts.LEAF. Gate and up share one: that of GATE_UP,
 * or else that of GATE, which has twice the rank and twice the alpha. */
#define TAKT_LORA_EXPERTS "experts"
#define TAKT_LORA_GATE_UP "gate_up_proj"
#define TAKT_LORA_GATE "gate_proj"
#define TAKT_LORA_UP "up_proj"
#define TAKT_LORA_DOWN "down_proj"

/* With its defaults written in. */
takt_lora takt_lora_complete(takt_lora lora);

/* A part of a text. */
typedef struct takt_lora_name {
    const char *text;
    size_t length;
} takt_lora_name;

takt_lora_name takt_lora_name_of(const char *text);

/* Moves on to the list's next target, from a zeroed one to the first. False after the last. */
bool takt_lora_next(const char *targets, takt_lora_name *target);

bool takt_lora_is(takt_lora_name name, const char *text);
bool takt_lora_lists(const char *targets, takt_lora_name name);

/* Whether the module is the target, or ends in a dot and the target. */
bool takt_lora_matches(takt_lora_name target, takt_lora_name module);

/* A weight's name without ".weight", and what follows a module's last dot. */
takt_lora_name takt_lora_module_of(const char *weight);
takt_lora_name takt_lora_last(takt_lora_name module);

/* What comes before its last dot; empty if it has none. */
takt_lora_name takt_lora_parent(takt_lora_name module);

bool takt_lora_is_of_experts(takt_lora_name module);

/* The complete settings of this module's adapter. */
takt_lora takt_lora_of_module(takt_lora lora, takt_lora_name module);

/* Adds the name to a list that lacks it. False if there is no room. */
bool takt_lora_add(char *targets, size_t bytes, takt_lora_name name);

#endif
