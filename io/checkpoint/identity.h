/* Telling one model from another, by every byte of its tensors. Calls block. */
#ifndef TAKT_IO_CHECKPOINT_IDENTITY_H
#define TAKT_IO_CHECKPOINT_IDENTITY_H

#include "io/tensors/source.h"

/* Is called after each read, and ends the work by failing. */
typedef takt_status takt_identity_pulse(void *context, takt_error *error);

/* Makes the identity, the stamp and the path in *base those of the model. The files are read only
 * if their stamp is not the one that it holds. `pulse` may be null. */
takt_status takt_identity_update(takt_base_model *base, takt_source *model, takt_arena scratch,
                                 takt_identity_pulse *pulse, void *context, takt_error *error);

/* Says that the adapters of this checkpoint were trained on another model, and is TAKT_INVALID. */
takt_status takt_identity_refuse(const takt_source *checkpoint, const char *model,
                                 takt_error *error);

#endif
