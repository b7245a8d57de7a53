/* The steps of takt_llama_shape_read, for the parts of io/ that need them apart. */
#ifndef TAKT_IO_LLAMA_FOLDER_H
#define TAKT_IO_LLAMA_FOLDER_H

#include "io/json.h"
#include "io/source.h"

/* takt_llama_shape_complete, with messages that name config.json's keys if `from_file`. */
takt_status takt_llama_shape_settle(takt_llama_shape *shape, bool from_file, takt_error *error);

takt_status takt_llama_shape_from_json(takt_json config, takt_llama_shape *shape,
                                       takt_error *error);

/* The folder's config.json alone. Gives back its scratch memory. */
takt_status takt_llama_read_config(const char *folder, takt_arena *scratch, takt_llama_shape *shape,
                                   takt_error *error);

/* That the source holds this Llama's weights, and none that training would silently leave out. */
takt_status takt_llama_check_tensors(takt_source *source, const takt_llama_shape *shape,
                                     takt_error *error);

#endif
