/* A Hugging Face folder or a GGUF file as a source of tensors. */
#ifndef TAKT_IO_TENSORS_MODEL_FOLDER_H
#define TAKT_IO_TENSORS_MODEL_FOLDER_H

#include "io/tensors/source.h"

#define TAKT_WEIGHTS_NAME "model.safetensors"
#define TAKT_INDEX_NAME "model.safetensors.index.json"
#define TAKT_CONFIG_NAME "config.json"
#define TAKT_UNFINISHED_WEIGHTS_NAME "model.safetensors.partial"
#define TAKT_UNFINISHED_CONFIG_NAME "config.json.partial"
#define TAKT_ADAPTER_NAME "adapter_config.json"

/* The tensors that config.json's tie_word_embeddings makes one. */
#define TAKT_EMBEDDING_NAME "model.embed_tokens.weight"
#define TAKT_HEAD_NAME "lm_head.weight"
#define TAKT_NESTED_PREFIX                                                                         \
    "model.language_model." /* as transformers and PEFT have it in memory                          \
                             */
#define TAKT_OLD_NESTED_PREFIX "language_model.model."

/* Where transformers' files have a language model. */
typedef struct takt_language_names {
    char prefix[24]; /* of all but the head */
    char embedding[48], head[32];
    bool is_nested; /* in a larger model */
} takt_language_names;

/* Null for a source that has none. */
const takt_language_names *takt_language_names_of(const takt_source *source);

/* A takt_header_visitor for a source whose files hold whole weights. */
takt_status takt_source_add_whole(void *context, takt_header_entry *entry, takt_error *error);

/* The safetensors files of a Hugging Face folder, or a GGUF file. What is wrong with them is
 * TAKT_INVALID. A GGUF file's tensors have their own names until the model's code has seen it. */
takt_status takt_source_open_model(takt_source **source, takt_disk *disk, const char *folder,
                                   takt_arena *scratch, takt_error *error);

/* takt_model_folder_read, up to the reader's check_weights. Close *source in any case; it is null
 * if the weights are not needed. */
takt_status takt_model_folder_open(takt_source **source, const char *folder, takt_weights_need need,
                                   const takt_model_reader *reader, takt_arena *scratch,
                                   takt_error *error);

#endif
