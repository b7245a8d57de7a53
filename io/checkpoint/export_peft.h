/* An export's adapter_config.json. */
#ifndef TAKT_IO_CHECKPOINT_EXPORT_PEFT_H
#define TAKT_IO_CHECKPOINT_EXPORT_PEFT_H

#include "io/checkpoint/adapted.h"

/* A takt_text_author of a takt_adapted. */
void takt_export_peft_write(const void *context, takt_text *text);

#endif
