/* A run from the macros of a configuration header. Public.
 *
 *     #include "my_board.h"        written by hand, or by `takt plan --format header`
 *     #include <takt_header.h>
 *     takt_config_from_header(&config, &llama, &error);
 *
 * All of it is compiled into the program, so it works with any build of the library. A macro that
 * is left out has its flag's default, and an impossible value stops the build. */
#ifndef TAKT_HEADER_H
#define TAKT_HEADER_H

#include <string.h>

#include "takt.h"
#include "takt_file_data.h"
#include "takt_frozen.h"
#include "takt_header_rules.h"
#include "takt_header_settings.h"
#include "takt_llama.h"
#include "takt_seal.h"

/* The entries of TAKT_FROZEN_ACTIONS. */
/* clang-format off */
#define TAKT_F(rank, stage, microbatch) {rank, stage, TAKT_ACTION_FORWARD, microbatch}
#define TAKT_I(rank, stage, microbatch) {rank, stage, TAKT_ACTION_INPUT, microbatch}
#define TAKT_W(rank, stage, microbatch) {rank, stage, TAKT_ACTION_WEIGHT, microbatch}
#define TAKT_B(rank, stage, microbatch) {rank, stage, TAKT_ACTION_BACKWARD, microbatch}
#define TAKT_R(rank, stage, microbatch) {rank, stage, TAKT_ACTION_REBUILD, microbatch}
/* clang-format on */

#ifdef TAKT_LAYERS
static inline takt_llama_shape takt_shape_from_header(void)
{
    takt_llama_shape shape;
    memset(&shape, 0, sizeof shape);
    takt_take_shape(&shape);
    shape.ffn = shape.ffn ? shape.ffn : shape.hidden * 3 - shape.hidden / 4;
#ifdef TAKT_POSITIONS
    TAKT_TAKE_COUNT(shape.max_positions, TAKT_POSITIONS, 1, UINT32_MAX);
#endif
#ifdef TAKT_ROPE_FACTOR
    shape.rope_factor = TAKT_ROPE_FACTOR;
    shape.rope_low_frequency_factor = TAKT_ROPE_LOW_FREQUENCY_FACTOR;
    shape.rope_high_frequency_factor = TAKT_ROPE_HIGH_FREQUENCY_FACTOR;
    shape.rope_original_positions = TAKT_ROPE_ORIGINAL_POSITIONS;
#endif
#ifdef TAKT_SHAPE_FIELDS
#define TAKT_SET_SHAPE_FIELD(field, value) shape.field = (__typeof__(shape.field))(value);
    TAKT_SHAPE_FIELDS(TAKT_SET_SHAPE_FIELD)
#endif
#ifdef TAKT_PADDING_TOKEN
    shape.has_padding = true;
    shape.padding_token = TAKT_PADDING_TOKEN;
#endif
#ifdef TAKT_BEGIN_TOKEN
    shape.has_begin = true;
    shape.begin_token = TAKT_BEGIN_TOKEN;
#endif
#ifdef TAKT_END_TOKENS
    const uint32_t ends[] = {TAKT_END_TOKENS};
    static_assert(sizeof ends <= sizeof shape.end_tokens, "TAKT_END_TOKENS: give at most 8");
    memcpy(shape.end_tokens, ends, sizeof ends);
    shape.end_token_count = TAKT_LENGTH_OF(ends);
#endif
    return shape;
}
#endif

#ifdef TAKT_FROZEN_ACTIONS
static inline const takt_frozen *takt_frozen_from_header(void)
{
    static const takt_action actions[] = {TAKT_FROZEN_ACTIONS};
    static const uint32_t layers[] = {TAKT_FROZEN_STAGE_LAYERS};
    static_assert(TAKT_LENGTH_OF(layers) % TAKT_PP == 0,
                  "TAKT_FROZEN_STAGE_LAYERS is for another TAKT_PP; write the header anew");
#ifdef TAKT_FROZEN_DROPPED
    static const uint8_t dropped[] = {TAKT_FROZEN_DROPPED};
#endif
#ifdef TAKT_FROZEN_SWAP_BUDGETS
    static const uint64_t budgets[] = {TAKT_FROZEN_SWAP_BUDGETS};
#endif
    /* clang-format off */
    static const takt_frozen frozen = {
        actions, TAKT_LENGTH_OF(actions), layers, TAKT_LENGTH_OF(layers), TAKT_FROZEN_RECOMPUTE,
#ifdef TAKT_FROZEN_DROPPED
        dropped, sizeof dropped,
#else
        NULL, 0,
#endif
        {TAKT_FROZEN_SWAP_SHARES}, TAKT_FROZEN_SWAP_LEAD,
#ifdef TAKT_FROZEN_SWAP_BUDGETS
        budgets, TAKT_LENGTH_OF(budgets),
#else
        NULL, 0,
#endif
#ifdef TAKT_FROZEN_SPILL
        TAKT_FROZEN_SPILL,
#else
        0, 0,
#endif
#ifdef TAKT_FROZEN_STREAM
        TAKT_FROZEN_STREAM
#else
        0, 0
#endif
    };
    /* clang-format on */
    return &frozen;
}
#endif

/* A plan needs to know only that there will be data to evaluate on. */
static inline takt_status takt_read_nothing(void *context, const takt_batch *batch,
                                            takt_error *error)
{
    (void)context, (void)batch, (void)error;
    return TAKT_END;
}

/* Fills all of *config but its data and its log. With TAKT_LAYERS the model is a Llama, as from
 * takt_llama_model; without, `llama` may be null and the model is the caller's to set. A {rank} in
 * a swap folder is left for the caller to fill in. */
static inline takt_status takt_config_from_header(takt_config *config, takt_llama *llama,
                                                  takt_error *error)
{
    *config = takt_config_default();
    takt_take_config(config);
#if !defined(TAKT_CHECKPOINT_DIR) && (TAKT_NUMBER_RUNS)
    config->checkpoint_folder = TAKT_RUNS_FOLDER;
    config->numbers_runs = true;
#endif
#ifdef TAKT_SCHEDULE_CSV
    TAKT_TAKE_TEXT(config->schedule_csv, TAKT_SCHEDULE_CSV);
    config->schedule_csv_bytes = __extension__ sizeof(TAKT_SCHEDULE_CSV) - 1;
#endif
#ifdef TAKT_TRACE
    TAKT_TAKE_COUNT(config->trace, TAKT_TRACE, 0, 1);
#endif
#ifdef TAKT_EVAL_DATA
    config->evaluation.read = takt_read_nothing;
#endif
#ifdef TAKT_FROZEN_ACTIONS
    config->frozen = takt_frozen_from_header();
#endif
#ifdef TAKT_LAYERS
    takt_llama_shape shape = takt_shape_from_header();
    return takt_llama_model(&config->model, llama, &shape, error);
#else
    (void)llama, (void)error;
    return TAKT_OK;
#endif
}

/* For takt_load, but for the scratch memory. With a checkpoint folder, it resumes. */
static inline takt_start takt_start_from_header(void)
{
    takt_start start;
    memset(&start, 0, sizeof start);
#ifdef TAKT_CHECKPOINT_DIR
    start.resume = true;
#endif
    takt_take_start(&start);
    return start;
}

/* For takt_seal_check and takt_seal. */
static inline takt_seal_settings takt_seal_from_header(void)
{
    takt_seal_settings settings;
    memset(&settings, 0, sizeof settings);
    settings.names_macros = 1;
    takt_take_sealing(&settings);
#ifdef TAKT_REQUIRE
    settings.required = ((TAKT_REQUIRE)&TAKT_REQUIRE_SEAL) != 0;
#endif
    return settings;
}

#define TAKT_TAKE_PATTERNS(files, macro)                                                           \
    {                                                                                              \
        static const char *const paths[] = {macro};                                                \
        (files).patterns = paths;                                                                  \
        (files).count = TAKT_LENGTH_OF(paths);                                                     \
    }

/* For takt_tune, with the arena as its memory: all but the log and the hooks. */
static inline takt_tune_settings takt_tune_from_header(void)
{
    takt_tune_settings settings = takt_tune_default();
    takt_take_tune(&settings);
    takt_take_config(&settings.config);
#ifdef TAKT_SCHEDULE_CSV
    TAKT_TAKE_TEXT(settings.config.schedule_csv, TAKT_SCHEDULE_CSV);
    settings.config.schedule_csv_bytes = __extension__ sizeof(TAKT_SCHEDULE_CSV) - 1;
#endif
    takt_start start = takt_start_from_header();
    settings.model = start.model_folder;
    settings.adapter = start.adapter_folder;
    takt_examples_settings examples;
    memset(&examples, 0, sizeof examples);
    takt_take_examples(&examples);
    takt_take_files(&examples.files);
    settings.learn = examples.learn;
    settings.chat_template = examples.chat_template;
    settings.epochs = examples.files.epochs;
    settings.keeps_order = examples.files.keeps_order;
#ifdef TAKT_DATA
    TAKT_TAKE_PATTERNS(settings.data, TAKT_DATA)
#endif
#ifdef TAKT_EVAL_DATA
    TAKT_TAKE_PATTERNS(settings.held_out, TAKT_EVAL_DATA)
#endif
#ifdef TAKT_GENERAL
    TAKT_TAKE_PATTERNS(settings.general, TAKT_GENERAL)
#endif
#ifdef TAKT_GUARD
    TAKT_TAKE_PATTERNS(settings.guard, TAKT_GUARD)
#endif
    return settings;
}

/* For the names that patterns match, beside the room for those that the header lists. */
#ifndef TAKT_DATA_LIST_BYTES
#define TAKT_DATA_LIST_BYTES 131072
#endif

/* The list of files is static, so a program has each data open once at a time. */
#define TAKT_MATCH_FILES(files, macro)                                                             \
    static const char *const paths[] = {macro};                                                    \
    static takt_file_part                                                                          \
        list[TAKT_LENGTH_OF(paths) * 6 + (TAKT_DATA_LIST_BYTES) / sizeof(takt_file_part)];         \
    memset(files, 0, sizeof *(files));                                                             \
    takt_take_files(files);                                                                        \
    (files)->flag = #macro;                                                                        \
    return takt_file_data_match(files, paths, TAKT_LENGTH_OF(paths), list, sizeof list, error)

#ifdef TAKT_DATA
static inline takt_status takt_match_training(takt_file_data_settings *files, takt_error *error)
{
    TAKT_MATCH_FILES(files, TAKT_DATA);
}
#endif

#ifdef TAKT_EVAL_DATA
static inline takt_status takt_match_held_out(takt_file_data_settings *files, takt_error *error)
{
    TAKT_MATCH_FILES(files, TAKT_EVAL_DATA);
}
#endif

/* For takt_dataset_open: what the header's paths and patterns name now. The rows and the batch
 * stay the header's, since its arena follows from them. */
static inline takt_status takt_dataset_from_header(takt_dataset_settings *settings,
                                                   takt_error *error)
{
    takt_examples_settings examples;
    memset(&examples, 0, sizeof examples);
    takt_take_examples(&examples);
    takt_start start = takt_start_from_header();
    memset(settings, 0, sizeof *settings);
    settings->learn = examples.learn;
    settings->chat_template = examples.chat_template;
    settings->model = start.model_folder;
    settings->resume = start.resume;
    takt_status status = TAKT_OK;
#ifdef TAKT_DATA
    status = takt_match_training(&settings->training, error);
#endif
#ifdef TAKT_EVAL_DATA
    status = status == TAKT_OK ? takt_match_held_out(&settings->held_out, error) : status;
#endif
    (void)error;
    return status;
}

/* What the two functions below share. */
static inline takt_status takt_files_from_header(takt_data *data, takt_file_data *file,
                                                 takt_file_data_settings settings,
                                                 const takt_config *config, takt_error *error)
{
#ifdef TAKT_LAYERS
    settings.vocabulary = takt_shape_from_header().vocab;
#endif
    settings.sequence_length = config->sequence_length;
    settings.seed = config->recipe.seed;
    takt_status status = takt_file_data_open(file, &settings, error);
    if (status == TAKT_OK) {
        *data = takt_data_from_file(file);
    }
    return status;
}

#ifdef TAKT_DATA
/* For token files and bytes alone, with no scratch memory and none of the tokenizer's code: opens
 * them, and makes them config->data. *file is as for takt_data_from_file. */
static inline takt_status takt_data_from_header(takt_config *config, takt_file_data *file,
                                                takt_error *error)
{
    takt_file_data_settings settings;
    takt_status status = takt_match_training(&settings, error);
    return status == TAKT_OK ? takt_files_from_header(&config->data, file, settings, config, error)
                             : status;
}
#endif

#ifdef TAKT_EVAL_DATA
/* Likewise for config->evaluation. */
static inline takt_status takt_evaluation_from_header(takt_config *config, takt_file_data *file,
                                                      takt_error *error)
{
    takt_file_data_settings settings;
    takt_status status = takt_match_held_out(&settings, error);
    settings.shuffle = false;
    settings.epochs = 0;
    return status == TAKT_OK
               ? takt_files_from_header(&config->evaluation, file, settings, config, error)
               : status;
}
#endif

#endif
