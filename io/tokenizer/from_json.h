/* Reading a folder's tokenizer.json. */
#ifndef TAKT_IO_TOKENIZER_FROM_JSON_H
#define TAKT_IO_TOKENIZER_FROM_JSON_H

#include "io/tokenizer/builder.h"

void takt_builder_read_json(takt_builder *builder, const char *folder);

#endif
