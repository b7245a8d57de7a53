/* A GGUF file, or all the parts of a split one, as a source of tensors. */
#ifndef TAKT_IO_TENSORS_GGUF_SOURCE_H
#define TAKT_IO_TENSORS_GGUF_SOURCE_H

#include "io/format/gguf.h"
#include "io/tensors/source.h"

/* Fills a source that was created with the file's path. The tensors have the file's own names. */
takt_status takt_gguf_fill_source(takt_source *source, takt_error *error);

/* The keys as takt_source_metadata gives them, in `scratch`. */
takt_status takt_gguf_as_json(const takt_gguf *file, takt_arena *scratch, takt_json *metadata,
                              takt_error *error);

#endif
