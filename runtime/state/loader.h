/* Filling the state from a checkpoint, a model or the seed. Calls block. */
#ifndef TAKT_RUNTIME_STATE_LOADER_H
#define TAKT_RUNTIME_STATE_LOADER_H

#include "runtime/state/folders.h"
#include "runtime/state/tiles.h"

/* Set the first two fields. */
typedef struct takt_loader {
    takt_folders *folders;
    takt_tiles *tiles;
    takt_arena scratch;
    takt_source *source; /* of the weights that are saved */
    takt_source *frozen; /* of the others, under adapters */
} takt_loader;

/* Opens the chosen checkpoint, and checks this rank's share of its files. */
takt_status takt_loader_verify(takt_loader *loader, takt_error *error);

/* Fills the state from that checkpoint, which leaves in *info what the run goes on from; else from
 * the model folder, else from the seed. Under adapters that is so for them, with the adapter
 * folder, and the frozen weights always come from the model. */
takt_status takt_loader_load(takt_loader *loader, takt_checkpoint_info *info, takt_error *error);

/* The folder that a run without a checkpoint takes its trained weights from; may be null. */
const char *takt_loader_origin(const takt_loader *loader);

/* Digests that folder's weights, and leaves the state as it is. TAKT_END if it is gone. */
takt_status takt_loader_digest_model(takt_loader *loader, takt_error *error);

void takt_loader_close(takt_loader *loader);

#endif
