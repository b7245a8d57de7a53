/* The tensors of a model's folder that lie beside its language model, such as a vision tower. A run
 * keeps them with its copy of the model's files, and an export carries them byte for byte. */
#ifndef TAKT_IO_CHECKPOINT_UNTRAINED_H
#define TAKT_IO_CHECKPOINT_UNTRAINED_H

#include "io/checkpoint/tokenizer.h"
#include "io/tensors/source.h"

#define TAKT_UNTRAINED_NAME "takt-untrained.safetensors"

/* All zero has none. It lives in scratch memory. */
typedef struct takt_untrained {
    takt_source *source;
    struct takt_untrained_tensor *first;
} takt_untrained;

/* Writes them to the folder `copy`, if the model has any or is nested. */
takt_status takt_untrained_keep(const takt_tokenizer_copier *copier, const char *model_folder,
                                const char *copy, takt_error *error);

/* The room that this takes. */
uint64_t takt_untrained_bytes(takt_disk *disk, const char *model_folder, takt_arena scratch);

/* Those that a checkpoint lacks: from the folder `model`, or if that is null from the run's `copy`,
 * which may be null too. Close `source` afterwards, also after a failure. */
takt_status takt_untrained_open(takt_untrained *untrained, const takt_source *checkpoint,
                                const char *model, const char *copy, takt_arena *scratch,
                                takt_error *error);

/* Those of a model's folder that takt cannot read as weights. The source stays the caller's. */
takt_status takt_untrained_of(takt_untrained *untrained, takt_source *model, takt_error *error);

/* A takt_header_author, and the bytes that go with it. */
void takt_untrained_list(const void *untrained, takt_header *header);
takt_status takt_untrained_append(const takt_untrained *untrained, takt_writer *writer,
                                  void *buffer, uint64_t buffer_bytes, takt_error *error);

#endif
