/* A tokenizer is a row of steps. Each turns a piece of text into smaller or other pieces for the
 * next, and the pieces that leave the last one are words. */
#ifndef TAKT_IO_TOKENIZER_PIPELINE_H
#define TAKT_IO_TOKENIZER_PIPELINE_H

#include "io/tokenizer/added.h"
#include "io/tokenizer/bpe.h"
#include "io/tokenizer/rewrite.h"
#include "io/tokenizer/split.h"

enum {
    TAKT_MAX_STEPS = 24,
    TAKT_MAX_AROUND = 8
};

typedef enum takt_text_step_kind {
    TAKT_TEXT_STEP_ADDED,
    TAKT_TEXT_STEP_REWRITE,
    TAKT_TEXT_STEP_SPLIT
} takt_text_step_kind;

typedef struct takt_text_step {
    takt_text_step_kind kind;
    union {
        const takt_added_set *added;
        takt_rewrite rewrite;
        takt_split split;
    };
} takt_text_step;

typedef struct takt_pipeline {
    takt_text_step steps[TAKT_MAX_STEPS];
    uint32_t step_count;
    takt_added_set added, normalized_added;
    takt_matcher *matcher;
    takt_bpe bpe;
    /* What the post-processor puts around a text. */
    uint32_t before[TAKT_MAX_AROUND], after[TAKT_MAX_AROUND];
    uint32_t before_count, after_count;
} takt_pipeline;

/* Adds the tokens of a piece that is not empty. On success `scratch` is as it was. */
takt_status takt_pipeline_run(takt_pipeline *pipeline, const takt_text_piece *piece,
                              const uint8_t *is_users, takt_tokens *tokens, takt_arena *scratch,
                              takt_error *error);

#endif
