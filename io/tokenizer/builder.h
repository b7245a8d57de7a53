/* Putting a pipeline together, for the readers of both formats. They go in this order: the
 * normalizer's steps, the pre-tokenizer's, the vocabulary, the added tokens, the merges.
 *
 * The first failure is kept in `status`, and the calls after it do nothing. */
#ifndef TAKT_IO_TOKENIZER_BUILDER_H
#define TAKT_IO_TOKENIZER_BUILDER_H

#include "io/disk/access.h"
#include "io/tokenizer/pipeline.h"

/* The expression of GPT-2. */
#define TAKT_BYTE_LEVEL_WORDS                                                                      \
    "'s|'t|'re|'ve|'m|'ll|'d| ?\\p{L}+| ?\\p{N}+| ?[^\\s\\p{L}\\p{N}]+|\\s+(?!\\S)|\\s+"

typedef struct takt_builder {
    takt_pipeline *pipeline;
    takt_arena *memory;
    takt_arena scratch; /* of TAKT_BPE_CACHE_BYTES */
    uint64_t identity;
    takt_status status;
    takt_error *error;
} takt_builder;

static inline bool takt_builder_is_ok(const takt_builder *builder)
{
    return builder->status == TAKT_OK;
}

/* Keeps the status of a call, which is only made if all is well so far. Yields whether it still is.
 */
#define TAKT_BUILD(builder, call)                                                                  \
    (takt_builder_is_ok(builder) && ((builder)->status = (call)) == TAKT_OK)
#define TAKT_BUILD_REFUSE(builder, ...)                                                            \
    ((void)TAKT_BUILD((builder), takt_fail((builder)->error, TAKT_INVALID, __VA_ARGS__)))

/* Zeroed, from `memory` or from the builder's scratch. Null after any failure. */
void *takt_builder_take(takt_builder *builder, takt_arena *arena, uint64_t count, size_t bytes);

/* A copy that lasts as long as the pipeline, and must be UTF-8. It is empty after a failure. */
const char *takt_builder_keep(takt_builder *builder, const char *text, size_t bytes);

/* The text must last as long as the pipeline. */
takt_pattern takt_builder_literal(takt_builder *builder, const char *text);
takt_pattern takt_builder_expression(takt_builder *builder, const char *expression);

void takt_builder_rewrite(takt_builder *builder, takt_rewrite rewrite);
void takt_builder_split(takt_builder *builder, takt_split split);

/* Each is called once, around the normalizer's steps. */
void takt_builder_begin_normalizer(takt_builder *builder);
void takt_builder_end_normalizer(takt_builder *builder);

/* The tokens are in the vocabulary already, and lie in `memory`. This sets their texts. */
void takt_builder_add_tokens(takt_builder *builder, takt_added *tokens, uint32_t count);

/* Takes the space out of a merge that is written as "a b". Returns the bytes that are left. */
uint32_t takt_builder_join_merge(takt_builder *builder, char *text, uint32_t bytes,
                                 uint32_t *left_bytes);

/* Names the file and a remedy, if the file is at fault. */
void takt_builder_blame(takt_builder *builder, const takt_input *input);

/* Puts a token outside those that are around a text so far. */
void takt_builder_put_before(takt_builder *builder, uint32_t id);
void takt_builder_put_after(takt_builder *builder, uint32_t id);

#endif
