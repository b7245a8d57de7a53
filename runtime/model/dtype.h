/* What the kinds of product gain on this machine; takt_runtime.h has the public part. */
#ifndef TAKT_RUNTIME_MODEL_DTYPE_H
#define TAKT_RUNTIME_MODEL_DTYPE_H

#include "takt_runtime.h"

/* Logs a notice if the configuration asks for 16 bits that make nothing faster here. */
void takt_dtype_advise(const takt_config *config);

#endif
