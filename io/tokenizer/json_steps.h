/* The small parts of a tokenizer.json. An absent or null part has no steps. */
#ifndef TAKT_IO_TOKENIZER_JSON_STEPS_H
#define TAKT_IO_TOKENIZER_JSON_STEPS_H

#include "io/tokenizer/builder.h"
#include "takt_json.h"

void takt_read_normalizer(takt_builder *builder, takt_json normalizer);
void takt_read_pre_tokenizer(takt_builder *builder, takt_json pre_tokenizer);

/* It needs the vocabulary. */
void takt_read_post_processor(takt_builder *builder, takt_json post_processor);

/* The value of `key`, or `otherwise` if that is absent or null. */
bool takt_read_flag(takt_builder *builder, takt_json value, const char *key, bool otherwise);

/* The value of `key`, which lasts as long as the pipeline. */
const char *takt_read_text(takt_builder *builder, takt_json value, const char *key);

#endif
