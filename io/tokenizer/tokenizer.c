#include "io/tokenizer/tokenizer.h"

#include "arena/mix.h"
#include "io/tokenizer/from_gguf.h"
#include "io/tokenizer/from_json.h"
#include "io/tokenizer/unicode.h"
#include "takt_features.h"
#include "takt_model_folder.h"

enum {
    MOST_PASSAGE_BYTES = 256 << 20,
    REVISION = 1 /* rises when a change here gives other ids */
};

struct takt_tokenizer {
    takt_pipeline pipeline;
    uint64_t identity;
};

takt_status takt_tokenizer_open(takt_tokenizer **tokenizer, const char *model, takt_arena *memory,
                                takt_error *error)
{
    uint64_t mark = memory->used;
    takt_tokenizer *self = TAKT_SCRATCH(memory, takt_tokenizer, 1);
    takt_matcher *matcher = takt_matcher_take(memory);
    /* Until there are words to keep in it, the cache serves as scratch memory. */
    void *cache = takt_arena_take(memory, TAKT_PURPOSE_PLAN, TAKT_BPE_CACHE_BYTES, TAKT_CACHE_LINE);
    *tokenizer = NULL;
    if (!self || !matcher || !cache) {
        takt_arena_rewind(memory, mark);
        return takt_scratch_exhausted(memory, error);
    }
    self->pipeline.matcher = matcher;
    self->pipeline.bpe.unknown = TAKT_NO_TOKEN;
    takt_builder builder = {.pipeline = &self->pipeline,
                            .memory = memory,
                            .scratch = takt_arena_over(cache, TAKT_BPE_CACHE_BYTES),
                            .error = error};
    if (TAKT_WITH_GGUF && takt_model_is_file(model)) {
        takt_builder_read_gguf(&builder, model);
    } else {
        takt_builder_read_json(&builder, model);
    }
    if (!takt_builder_is_ok(&builder)) {
        takt_arena_rewind(memory, mark);
        return builder.status;
    }
    takt_bpe_finish(&self->pipeline.bpe, cache);
    self->identity = takt_mix_at(builder.identity, REVISION);
    *tokenizer = self;
    return TAKT_OK;
}

uint64_t takt_tokenizer_identity(const takt_tokenizer *tokenizer)
{
    return tokenizer->identity;
}

uint32_t takt_tokenizer_size(const takt_tokenizer *tokenizer)
{
    return tokenizer->pipeline.bpe.vocabulary.size;
}

uint32_t takt_tokenizer_id(const takt_tokenizer *tokenizer, const char *spelling, size_t bytes)
{
    return takt_vocabulary_find(&tokenizer->pipeline.bpe.vocabulary, spelling, bytes, 0);
}

bool takt_tokenizer_is_added(const takt_tokenizer *tokenizer, uint32_t id)
{
    return takt_vocabulary_flags(&tokenizer->pipeline.bpe.vocabulary, id) & TAKT_ENTRY_IS_ADDED;
}

bool takt_tokenizer_is_special(const takt_tokenizer *tokenizer, uint32_t id)
{
    return takt_vocabulary_flags(&tokenizer->pipeline.bpe.vocabulary, id) & TAKT_ENTRY_IS_SPECIAL;
}

const char *takt_tokenizer_decode(const takt_tokenizer *tokenizer, uint32_t id, size_t *bytes)
{
    const takt_vocabulary *vocabulary = &tokenizer->pipeline.bpe.vocabulary;
    if (id >= vocabulary->size) {
        *bytes = 0;
        return "";
    }
    *bytes = vocabulary->entries[id].text_bytes;
    return takt_vocabulary_spelling(vocabulary, id) + vocabulary->entries[id].spelling_bytes;
}

static takt_status encode(takt_pipeline *pipeline, const takt_passage *passage, uint64_t capacity,
                          takt_arena *scratch, takt_tokens *tokens, takt_error *error)
{
    *tokens = (takt_tokens){.capacity = capacity};
    tokens->ids = takt_arena_take(scratch, TAKT_PURPOSE_PLAN, capacity * 4, 4);
    tokens->ends = takt_arena_take(scratch, TAKT_PURPOSE_PLAN, capacity * 4, 4);
    if (!tokens->ids || !tokens->ends) {
        return takt_scratch_exhausted(scratch, error);
    }
    takt_text_piece whole = {.text = passage->text,
                             .bytes = (uint32_t)passage->bytes,
                             .first_cut = 1,
                             .last_cut = UINT32_MAX,
                             .is_first = !passage->continues,
                             .continues = passage->continues,
                             .is_continued = passage->is_continued};
    for (uint32_t i = 0; passage->post_processes && whole.is_first && i < pipeline->before_count;
         i++) {
        takt_tokens_add(tokens, pipeline->before[i], 0);
    }
    takt_status status = whole.bytes == 0 ? TAKT_OK
                                          : takt_pipeline_run(pipeline, &whole, passage->is_users,
                                                              tokens, scratch, error);
    if (passage->is_continued) {
        tokens->count = tokens->cut_count;
        return status;
    }
    for (uint32_t i = 0; passage->post_processes && i < pipeline->after_count; i++) {
        takt_tokens_add(tokens, pipeline->after[i], whole.bytes);
    }
    tokens->cut_offset = whole.bytes;
    return status;
}

takt_status takt_tokenizer_encode(takt_tokenizer *tokenizer, const takt_passage *passage,
                                  takt_arena *scratch, takt_encoding *encoding, takt_error *error)
{
    if (passage->bytes > MOST_PASSAGE_BYTES) {
        return takt_fail(error, TAKT_INVALID, "takt tokenizes at most %s at once; split the text",
                         takt_words_bytes(MOST_PASSAGE_BYTES).text);
    }
    takt_passage valid = *passage;
    valid.bytes = takt_utf8_valid_bytes(passage->text, passage->bytes);
    if (passage->bytes - valid.bytes > (passage->is_continued ? 3 : 0)) {
        return takt_fail(error, TAKT_INVALID, "the text is not UTF-8 at byte %zu; save it as UTF-8",
                         valid.bytes);
    }
    /* Only rewritten text has more tokens than bytes. */
    uint64_t guess = valid.bytes + 4 * (uint64_t)TAKT_MAX_AROUND;
    uint64_t mark = scratch->used;
    takt_tokens tokens;
    takt_status status = encode(&tokenizer->pipeline, &valid, guess, scratch, &tokens, error);
    if (status == TAKT_OK && tokens.count > UINT32_MAX) {
        status = takt_fail(error, TAKT_INVALID, "the text has too many tokens; split it");
    }
    if (status == TAKT_OK && tokens.count > tokens.capacity) {
        takt_arena_rewind(scratch, mark);
        status = encode(&tokenizer->pipeline, &valid, tokens.count, scratch, &tokens, error);
    }
    if (status != TAKT_OK) {
        takt_arena_rewind(scratch, mark);
        return status;
    }
    *encoding = (takt_encoding){tokens.ids, tokens.ends, (uint32_t)tokens.count, tokens.cut_offset};
    return TAKT_OK;
}
