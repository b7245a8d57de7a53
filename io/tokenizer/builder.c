#include "io/tokenizer/builder.h"

#include <string.h>

#include "io/tokenizer/unicode.h"

/* The builder's own scratch has a fixed size, so more memory would not help. */
static void blame_size(takt_builder *builder)
{
    if (builder->status == TAKT_NO_SPACE && builder->scratch.peak > builder->scratch.capacity) {
        builder->status = takt_fail(builder->error, TAKT_INVALID,
                                    "its normalizer or pre-tokenizer is larger than takt reads");
    }
}

void *takt_builder_take(takt_builder *builder, takt_arena *arena, uint64_t count, size_t bytes)
{
    void *block = NULL;
    if (takt_builder_is_ok(builder)) {
        block = takt_arena_array(arena, TAKT_PURPOSE_PLAN, count, bytes);
        builder->status = block ? TAKT_OK : takt_scratch_exhausted(arena, builder->error);
        blame_size(builder);
    }
    return block;
}

const char *takt_builder_keep(takt_builder *builder, const char *text, size_t bytes)
{
    if (takt_utf8_valid_bytes(text, bytes) < bytes) {
        TAKT_BUILD_REFUSE(builder, "it has a text that is not UTF-8");
    }
    char *copy = takt_builder_take(builder, builder->memory, bytes + 1, 1);
    return copy ? memcpy(copy, text, bytes) : "";
}

takt_pattern takt_builder_literal(takt_builder *builder, const char *text)
{
    if (text[0] == '\0') {
        TAKT_BUILD_REFUSE(builder, "takt does not have empty patterns");
    }
    return (takt_pattern){.text = text, .bytes = (uint32_t)strlen(text)};
}

takt_pattern takt_builder_expression(takt_builder *builder, const char *expression)
{
    takt_pattern pattern = {0};
    uint64_t mark = builder->scratch.used;
    (void)TAKT_BUILD(builder,
                     takt_pattern_compile(&pattern, expression, builder->pipeline->matcher,
                                          builder->memory, &builder->scratch, builder->error));
    blame_size(builder);
    takt_arena_rewind(&builder->scratch, mark);
    return pattern;
}

static void add_step(takt_builder *builder, takt_text_step step)
{
    takt_pipeline *pipeline = builder->pipeline;
    if (pipeline->step_count == TAKT_MAX_STEPS) {
        TAKT_BUILD_REFUSE(builder, "it has more than the %d steps that takt runs", TAKT_MAX_STEPS);
    } else if (pipeline->bpe.vocabulary.is_byte_level) {
        TAKT_BUILD_REFUSE(builder, "takt does not have pre-tokenizers that follow ByteLevel");
    } else {
        pipeline->steps[pipeline->step_count++] = step;
    }
}

void takt_builder_rewrite(takt_builder *builder, takt_rewrite rewrite)
{
    rewrite.bytes = rewrite.text ? (uint32_t)strlen(rewrite.text) : 0;
    if (rewrite.bytes > 0 && rewrite.pattern.bytes == 1 && rewrite.pattern.text[0] == ' ') {
        uint32_t end = 0;
        uint32_t point = takt_utf8_next(rewrite.text, &end);
        builder->pipeline->bpe.vocabulary.space = end == rewrite.bytes ? point : 0;
    }
    add_step(builder, (takt_text_step){.kind = TAKT_TEXT_STEP_REWRITE, .rewrite = rewrite});
}

void takt_builder_split(takt_builder *builder, takt_split split)
{
    add_step(builder, (takt_text_step){.kind = TAKT_TEXT_STEP_SPLIT, .split = split});
}

void takt_builder_begin_normalizer(takt_builder *builder)
{
    const takt_added_set *set = &builder->pipeline->added;
    add_step(builder, (takt_text_step){.kind = TAKT_TEXT_STEP_ADDED, .added = set});
}

void takt_builder_end_normalizer(takt_builder *builder)
{
    const takt_added_set *set = &builder->pipeline->normalized_added;
    add_step(builder, (takt_text_step){.kind = TAKT_TEXT_STEP_ADDED, .added = set});
}

static void normalize(takt_builder *builder, takt_added *token)
{
    uint64_t mark = builder->scratch.used;
    takt_text_piece piece = {.text = token->text, .bytes = token->bytes};
    takt_matcher_begin(builder->pipeline->matcher);
    for (const takt_text_step *step = &builder->pipeline->steps[1];
         step->kind == TAKT_TEXT_STEP_REWRITE && piece.bytes > 0; step++) {
        (void)TAKT_BUILD(
            builder, takt_rewrite_apply(&step->rewrite, &piece, &builder->scratch, builder->error));
    }
    blame_size(builder);
    if (piece.bytes > TAKT_MAX_SPELLING_BYTES) {
        TAKT_BUILD_REFUSE(builder, "token %u has more than %d bytes once it is normalized",
                          token->id, TAKT_MAX_SPELLING_BYTES);
    }
    token->text = piece.ends ? takt_builder_keep(builder, piece.text, piece.bytes) : token->text;
    token->bytes = piece.bytes;
    takt_arena_rewind(&builder->scratch, mark);
}

void takt_builder_add_tokens(takt_builder *builder, takt_added *tokens, uint32_t count)
{
    takt_pipeline *pipeline = builder->pipeline;
    takt_vocabulary *vocabulary = &pipeline->bpe.vocabulary;
    for (uint32_t i = 0; i < count && takt_builder_is_ok(builder); i++) {
        takt_added *token = &tokens[i];
        takt_vocabulary_entry *entry = &vocabulary->entries[token->id];
        entry->flags |= TAKT_ENTRY_IS_ADDED;
        if (token->is_special) {
            entry->flags |= TAKT_ENTRY_IS_SPECIAL;
        }
        token->text = takt_vocabulary_spelling(vocabulary, token->id);
        token->bytes = token->written_bytes = entry->spelling_bytes;
        if (token->is_normalized) {
            normalize(builder, token);
        }
    }
    (void)TAKT_BUILD(builder, takt_added_build(&pipeline->added, tokens, count, false,
                                               builder->memory, builder->error));
    (void)TAKT_BUILD(builder, takt_added_build(&pipeline->normalized_added, tokens, count, true,
                                               builder->memory, builder->error));
}

uint32_t takt_builder_join_merge(takt_builder *builder, char *text, uint32_t bytes,
                                 uint32_t *left_bytes)
{
    char *space = bytes > 0 ? memchr(text + 1, ' ', bytes - 1) : NULL;
    if (!space) {
        TAKT_BUILD_REFUSE(builder, "the merge '%.*s' is not two tokens with a space between them",
                          (int)takt_min32(bytes, 60), text);
        return 0;
    }
    *left_bytes = (uint32_t)(space - text);
    memmove(space, space + 1, bytes - 1 - *left_bytes);
    return bytes - 1;
}

void takt_builder_blame(takt_builder *builder, const takt_input *input)
{
    /* GGUF's parser has said all that already. */
    const char *message = builder->error->message;
    if (builder->status == TAKT_INVALID &&
        !(strstr(message, input->folder) == message && strstr(message, input->name))) {
        takt_error_append(builder->error, "; if the file is as its makers published it, turn the "
                                          "text into a file of tokens with their tools");
        (void)takt_input_blame(input, builder->status, builder->error);
    }
}

static bool has_room(takt_builder *builder, uint32_t count, uint32_t id)
{
    if (!takt_vocabulary_flags(&builder->pipeline->bpe.vocabulary, id)) {
        TAKT_BUILD_REFUSE(builder, "it puts token %u around a text, but has no such token", id);
    } else if (count == TAKT_MAX_AROUND) {
        TAKT_BUILD_REFUSE(builder, "takt puts at most %d tokens on each side of a text",
                          TAKT_MAX_AROUND);
    }
    return takt_builder_is_ok(builder);
}

void takt_builder_put_before(takt_builder *builder, uint32_t id)
{
    takt_pipeline *pipeline = builder->pipeline;
    if (has_room(builder, pipeline->before_count, id)) {
        memmove(pipeline->before + 1, pipeline->before, pipeline->before_count++ * sizeof id);
        pipeline->before[0] = id;
    }
}

void takt_builder_put_after(takt_builder *builder, uint32_t id)
{
    takt_pipeline *pipeline = builder->pipeline;
    if (has_room(builder, pipeline->after_count, id)) {
        pipeline->after[pipeline->after_count++] = id;
    }
}
