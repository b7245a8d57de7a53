/* The files of a model's tokenizer, which takt never reads but carries from the model folder to an
 * export, with all else there but the weights. A run keeps a copy in its checkpoint folder. Public.
 * Any thread may call. */
#ifndef TAKT_TOKENIZER_H
#define TAKT_TOKENIZER_H

#include <stdint.h>

#include "takt_status.h"

#ifdef __cplusplus
extern "C" {
#endif

/* The name of a tokenizer file that a model folder, a checkpoint folder or one step's folder has,
 * such as "tokenizer.json", or for GGUF that of a key, or null. Such a model needs tokens, and
 * makes no sense of bytes. */
const char *takt_tokenizer_find(const char *folder);

/* The room that a run's copy of the model's files takes. TAKT_INVALID past the limits of
 * docs/models.md, or if one cannot be read. Either folder may be null, and the checkpoint folder
 * need not exist. */
takt_status takt_model_copy_bytes(const char *model_folder, const char *checkpoint_folder,
                                  uint64_t *bytes, takt_error *error);

#ifdef __cplusplus
}
#endif
#endif
