/* Whether saved adapters, of a checkpoint or of a PEFT folder, are the ones that a run has. */
#ifndef TAKT_RUNTIME_STATE_ADAPTERS_H
#define TAKT_RUNTIME_STATE_ADAPTERS_H

#include "io/tensors/source.h"
#include "runtime/execute/program.h"

/* Refuses other settings than the saved ones, and a source with other adapters than the program's.
 * Either side may have none. */
takt_status takt_adapters_check(takt_source *source, const takt_lora_record *saved,
                                const takt_lora *lora, const takt_program *program,
                                takt_error *error);

#endif
