/* The chat templates and special tokens of a GGUF file. */
#ifndef TAKT_IO_EXAMPLES_CHAT_GGUF_H
#define TAKT_IO_EXAMPLES_CHAT_GGUF_H

#include "io/examples/chat_source.h"

/* The sources lie in `scratch`. */
takt_status takt_chat_gguf_read(takt_chat_files *files, const char *path,
                                const takt_tokenizer *tokenizer, takt_arena *scratch,
                                takt_error *error);

#endif
