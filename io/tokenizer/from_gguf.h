/* Reading the tokenizer of a GGUF file, from its keys tokenizer.ggml.*. */
#ifndef TAKT_IO_TOKENIZER_FROM_GGUF_H
#define TAKT_IO_TOKENIZER_FROM_GGUF_H

#include "io/tokenizer/builder.h"

void takt_builder_read_gguf(takt_builder *builder, const char *path);

#endif
