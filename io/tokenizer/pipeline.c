#include "io/tokenizer/pipeline.h"

/* How far a step has come in its piece. */
typedef struct frame {
    takt_text_piece piece;
    uint64_t mark; /* of the scratch memory */
    bool is_rewritten;
    takt_added_walk added;
    takt_split_walk split;
} frame;

static takt_status next_piece(const takt_text_step *step, frame *self, const uint8_t *is_users,
                              takt_tokens *tokens, takt_text_piece *part, takt_arena *scratch,
                              takt_error *error)
{
    if (step->kind == TAKT_TEXT_STEP_SPLIT) {
        return takt_split_next(&step->split, &self->piece, &self->split, part, scratch, error);
    }
    if (step->kind == TAKT_TEXT_STEP_ADDED) {
        return takt_added_next(step->added, &self->piece, is_users, &self->added, tokens, part)
                   ? TAKT_OK
                   : TAKT_END;
    }
    if (self->is_rewritten) {
        return TAKT_END;
    }
    self->is_rewritten = true;
    *part = self->piece;
    takt_status status = takt_rewrite_apply(&step->rewrite, part, scratch, error);
    return status == TAKT_OK && part->bytes == 0 ? TAKT_END : status;
}

takt_status takt_pipeline_run(takt_pipeline *pipeline, const takt_text_piece *piece,
                              const uint8_t *is_users, takt_tokens *tokens, takt_arena *scratch,
                              takt_error *error)
{
    uint64_t mark = scratch->used;
    frame *frames = TAKT_SCRATCH(scratch, frame, pipeline->step_count);
    if (!frames) {
        return takt_scratch_exhausted(scratch, error);
    }
    takt_matcher_begin(pipeline->matcher);
    frames[0] = (frame){.piece = *piece, .mark = mark};
    takt_status status = TAKT_OK;
    for (uint32_t depth = 1; depth > 0 && !takt_is_failure(status);) {
        takt_text_piece part = {0};
        status = next_piece(&pipeline->steps[depth - 1], &frames[depth - 1], is_users, tokens,
                            &part, scratch, error);
        if (status != TAKT_OK) {
            takt_arena_rewind(scratch, frames[--depth].mark);
        } else if (depth < pipeline->step_count) {
            frames[depth++] = (frame){.piece = part, .mark = scratch->used};
        } else {
            status = takt_bpe_encode(&pipeline->bpe, &part, tokens, scratch, error);
        }
    }
    return status == TAKT_END ? TAKT_OK : status;
}
