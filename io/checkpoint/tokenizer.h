/* A tokenizer's files, and the copy that a run keeps of them and of its model's other files. `disk`
 * is as in io/disk/access.h, and serves all but the model folder, which is the system's.
 * The copy of a GGUF model is no folder, but a GGUF file with all its keys and no tensors. */
#ifndef TAKT_IO_CHECKPOINT_TOKENIZER_H
#define TAKT_IO_CHECKPOINT_TOKENIZER_H

#include "io/disk/access.h"
#include "takt_tokenizer.h"

#define TAKT_COPY_NAME "takt-model-files"
#define TAKT_STAGED_COPY_NAME TAKT_COPY_NAME ".partial"
#define TAKT_OLD_COPY_NAME "tokenizer-copy" /* of release 0.1, with only the tokenizer's files */

/* Beside it, the tokens of the run's examples. No export carries them. */
#define TAKT_EXAMPLES_NAME "takt-examples"
#define TAKT_EVAL_EXAMPLES_NAME "takt-eval-examples"

/* Files pass through `buffer`. */
typedef struct takt_tokenizer_copier {
    takt_disk *disk;
    void *buffer;
    uint64_t buffer_bytes;
    takt_disk *model_disk;     /* to watch reads of the model folder; may be null */
    const takt_arena *scratch; /* with it, a run also keeps the tensors of untrained.h */
} takt_tokenizer_copier;

/* Gives a locked checkpoint folder its copy, whole or not at all. A run that `resumes` keeps the
 * copy that it has; any other replaces it. `model_folder` may be null. */
takt_status takt_tokenizer_keep(const takt_tokenizer_copier *copier, const char *model_folder,
                                const char *checkpoint_folder, bool resumes, takt_error *error);

/* Writes the path of the copy for a checkpoint folder or one step's. False if there is none. */
bool takt_tokenizer_locate(takt_disk *disk, const char *checkpoints, char path[TAKT_PATH_BYTES]);

/* As takt_tokenizer_find, in this very folder. */
const char *takt_tokenizer_find_in(takt_disk *disk, const char *folder);

/* Whether this path in a model folder is the tokenizer's; generation_config.json counts as such. */
bool takt_tokenizer_has_file(const char *name);

#endif
