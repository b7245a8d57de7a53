/* The macros of takt_settings.h, each into its field. Public, as a part of takt_header.h. Only
 * #ifdef can tell whether a macro is set, so no expansion of the table can do this. */
#ifndef TAKT_HEADER_SETTINGS_H
#define TAKT_HEADER_SETTINGS_H

#include <string.h>

#include "takt_examples.h"
#include "takt_header_rules.h"
#include "takt_llama.h"

/* clang-format off */
/* From here, `make settings` writes this file. */
static inline void takt_take_config(takt_config *to)
{
    (void)to;
#ifdef TAKT_LORA
    TAKT_TAKE_COUNT(to->lora.rank, TAKT_LORA, 1, TAKT_LORA_MAX_RANK);
#endif
#ifdef TAKT_LORA_ALPHA
    TAKT_TAKE_REAL(to->lora.alpha, TAKT_LORA_ALPHA, 1e-30, 3.4e38);
#endif
#ifdef TAKT_RSLORA
    TAKT_TAKE_COUNT(to->lora.is_rslora, TAKT_RSLORA, 0, 1);
#endif
#ifdef TAKT_LORA_TARGETS
    TAKT_TAKE_TEXT(to->lora.targets, TAKT_LORA_TARGETS);
#endif
#ifdef TAKT_SEQ
    TAKT_TAKE_COUNT(to->sequence_length, TAKT_SEQ, 1, 16777216);
#endif
#ifdef TAKT_MICRO_BATCH
    TAKT_TAKE_COUNT(to->microbatch_size, TAKT_MICRO_BATCH, 1, 16777216);
#endif
#ifdef TAKT_MICROBATCHES
    TAKT_TAKE_COUNT(to->microbatch_count, TAKT_MICROBATCHES, 1, UINT32_MAX);
#endif
#ifdef TAKT_STEPS
    TAKT_TAKE_COUNT(to->last_step, TAKT_STEPS, 0, UINT64_MAX);
#endif
#ifdef TAKT_MORE_STEPS
    TAKT_TAKE_COUNT(to->more_steps, TAKT_MORE_STEPS, 1, UINT64_MAX);
#endif
#ifdef TAKT_EVAL_EVERY
    TAKT_TAKE_COUNT(to->evaluation_every_steps, TAKT_EVAL_EVERY, 0, UINT64_MAX);
#endif
#ifdef TAKT_LR
    TAKT_TAKE_REAL(to->recipe.learning_rate, TAKT_LR, 0, 3.4e38);
#endif
#ifdef TAKT_MIN_LR
    TAKT_TAKE_REAL(to->recipe.min_learning_rate, TAKT_MIN_LR, 0, 3.4e38);
#endif
#ifdef TAKT_WARMUP
    TAKT_TAKE_COUNT(to->recipe.warmup_steps, TAKT_WARMUP, 0, UINT64_MAX);
#endif
#ifdef TAKT_DECAY_STEPS
    TAKT_TAKE_COUNT(to->recipe.decay_steps, TAKT_DECAY_STEPS, 0, UINT64_MAX);
#endif
#ifdef TAKT_BETA1
    TAKT_TAKE_REAL(to->recipe.beta1, TAKT_BETA1, 0, 1);
#endif
#ifdef TAKT_BETA2
    TAKT_TAKE_REAL(to->recipe.beta2, TAKT_BETA2, 0, 1);
#endif
#ifdef TAKT_EPS
    TAKT_TAKE_REAL(to->recipe.epsilon, TAKT_EPS, 1e-30, 3.4e38);
#endif
#ifdef TAKT_WEIGHT_DECAY
    TAKT_TAKE_REAL(to->recipe.weight_decay, TAKT_WEIGHT_DECAY, 0, 3.4e38);
#endif
#ifdef TAKT_CLIP
    TAKT_TAKE_REAL(to->recipe.clip_norm, TAKT_CLIP, 0, 3.4e38);
#endif
#ifdef TAKT_DROPOUT
    TAKT_TAKE_REAL(to->recipe.dropout, TAKT_DROPOUT, 0, 0.9999998);
#endif
#ifdef TAKT_FIXED_LAYERS
    TAKT_TAKE_COUNT(to->fixed_layers, TAKT_FIXED_LAYERS, 0, UINT32_MAX);
#endif
#ifdef TAKT_SEED
    TAKT_TAKE_COUNT(to->recipe.seed, TAKT_SEED, 0, UINT64_MAX);
#endif
#ifdef TAKT_SKIP_NONFINITE
    TAKT_TAKE_COUNT(to->max_skipped_steps, TAKT_SKIP_NONFINITE, 0, UINT32_MAX);
#endif
#ifdef TAKT_DTYPE
    TAKT_TAKE_CHOICE(to->dtype, TAKT_DTYPE, TAKT_DTYPE_WORDS);
#endif
#ifdef TAKT_DP
    TAKT_TAKE_COUNT(to->dp, TAKT_DP, 1, TAKT_MAX_RANKS);
#endif
#ifdef TAKT_PP
    TAKT_TAKE_COUNT(to->pp, TAKT_PP, 1, TAKT_MAX_RANKS);
#endif
#ifdef TAKT_SP
    TAKT_TAKE_COUNT(to->sp, TAKT_SP, 1, TAKT_MAX_RANKS);
#endif
#ifdef TAKT_TP
    TAKT_TAKE_COUNT(to->tp, TAKT_TP, 1, TAKT_MAX_RANKS);
#endif
#ifdef TAKT_SP_RANKS
    TAKT_TAKE_COUNT(to->sp_ranks, TAKT_SP_RANKS, 1, TAKT_MAX_RANKS);
#endif
#ifdef TAKT_SYNC_INPUT
    TAKT_TAKE_COUNT(to->sync_input, TAKT_SYNC_INPUT, 1, TAKT_MAX_RANKS);
#endif
#ifdef TAKT_CHUNKS
    TAKT_TAKE_COUNT(to->chunks, TAKT_CHUNKS, 1, UINT32_MAX);
#endif
#ifdef TAKT_THREADS
    TAKT_TAKE_COUNT(to->threads, TAKT_THREADS, 1, TAKT_MAX_THREADS);
#endif
#ifdef TAKT_SCHEDULE
    TAKT_TAKE_TEXT(to->schedule, TAKT_SCHEDULE);
#endif
#ifdef TAKT_COSTS_JSON
    TAKT_TAKE_TEXT(to->costs_json, TAKT_COSTS_JSON);
#endif
#ifdef TAKT_MEMORY_BYTES
    TAKT_TAKE_COUNT(to->memory_limit_bytes, TAKT_MEMORY_BYTES, 0, UINT64_MAX);
#endif
#ifdef TAKT_TOTAL_MEMORY_BYTES
    TAKT_TAKE_COUNT(to->total_memory_bytes, TAKT_TOTAL_MEMORY_BYTES, 0, UINT64_MAX);
#endif
#ifdef TAKT_HOST_MEMORY_BYTES
    TAKT_TAKE_COUNT(to->host_memory_limit_bytes, TAKT_HOST_MEMORY_BYTES, 0, UINT64_MAX);
#endif
#ifdef TAKT_RECOMPUTE
    TAKT_TAKE_CHOICE(to->recompute, TAKT_RECOMPUTE, TAKT_RECOMPUTE_WORDS);
#endif
#ifdef TAKT_WEIGHT_COPIES
    TAKT_TAKE_CHOICE(to->weight_copies, TAKT_WEIGHT_COPIES, TAKT_WEIGHT_COPIES_WORDS);
#endif
#ifdef TAKT_SWAP
    TAKT_TAKE_LIST(to->swap, TAKT_SWAP, TAKT_SWAP_WORDS);
#endif
#ifdef TAKT_SWAP_DIR
    TAKT_TAKE_TEXTS(to->swap_folders, TAKT_SWAP_DIR, TAKT_SWAP_FOLDERS);
#endif
#ifdef TAKT_SWAP_DEVICE
    TAKT_TAKE_TEXT(to->swap_device, TAKT_SWAP_DEVICE);
#endif
#ifdef TAKT_CHECKPOINT_DIR
    TAKT_TAKE_TEXT(to->checkpoint_folder, TAKT_CHECKPOINT_DIR);
#endif
#ifdef TAKT_CHECKPOINT_EVERY
    TAKT_TAKE_COUNT(to->checkpoint_every_steps, TAKT_CHECKPOINT_EVERY, 0, UINT64_MAX);
#endif
#ifdef TAKT_CHECKPOINT_SECONDS
    TAKT_TAKE_COUNT(to->checkpoint_every_seconds, TAKT_CHECKPOINT_SECONDS, 0, UINT32_MAX);
#endif
#ifdef TAKT_CHECKPOINT_KEEP
    TAKT_TAKE_COUNT(to->checkpoint_keep, TAKT_CHECKPOINT_KEEP, 1, UINT32_MAX);
#endif
#ifdef TAKT_TIMEOUT_MS
    TAKT_TAKE_COUNT(to->timeout_ms, TAKT_TIMEOUT_MS, 1, UINT32_MAX);
#endif
#ifdef TAKT_REQUIRE
    TAKT_TAKE_LIST(to->require, TAKT_REQUIRE, TAKT_REQUIRE_WORDS);
#endif
#ifdef TAKT_ISA
    TAKT_TAKE_TEXT(to->isa, TAKT_ISA);
#endif
#ifdef TAKT_DISK_ENGINE
    TAKT_TAKE_TEXT(to->disk_engine, TAKT_DISK_ENGINE);
#endif
#ifdef TAKT_TENSORBOARD_DIR
    TAKT_TAKE_TEXT(to->tensorboard_folder, TAKT_TENSORBOARD_DIR);
#endif
}

static inline void takt_take_start(takt_start *to)
{
    (void)to;
#ifdef TAKT_MODEL_DIR
    TAKT_TAKE_TEXT(to->model_folder, TAKT_MODEL_DIR);
#endif
#ifdef TAKT_ADAPTER_DIR
    TAKT_TAKE_TEXT(to->adapter_folder, TAKT_ADAPTER_DIR);
#endif
#ifdef TAKT_ALLOW_CHANGE
    TAKT_TAKE_LIST(to->changes, TAKT_ALLOW_CHANGE, TAKT_CHANGE_WORDS);
#endif
}

static inline void takt_take_shape(takt_llama_shape *to)
{
    (void)to;
#ifdef TAKT_LAYERS
    TAKT_TAKE_COUNT(to->layers, TAKT_LAYERS, 1, TAKT_MAX_LAYERS - 2);
#endif
#ifdef TAKT_HIDDEN
    TAKT_TAKE_COUNT(to->hidden, TAKT_HIDDEN, 1, UINT32_MAX);
#endif
#ifdef TAKT_HEADS
    TAKT_TAKE_COUNT(to->heads, TAKT_HEADS, 1, UINT32_MAX);
#endif
#ifdef TAKT_KV_HEADS
    TAKT_TAKE_COUNT(to->kv_heads, TAKT_KV_HEADS, 1, UINT32_MAX);
#endif
#ifdef TAKT_HEAD_DIM
    TAKT_TAKE_COUNT(to->head_width, TAKT_HEAD_DIM, 1, UINT32_MAX);
#endif
#ifdef TAKT_FFN
    TAKT_TAKE_COUNT(to->ffn, TAKT_FFN, 1, UINT32_MAX);
#endif
    to->vocab = 256;
#ifdef TAKT_VOCAB
    TAKT_TAKE_COUNT(to->vocab, TAKT_VOCAB, 1, UINT32_MAX);
#endif
#ifdef TAKT_TIED
    TAKT_TAKE_COUNT(to->tied, TAKT_TIED, 0, 1);
#endif
    to->norm_epsilon = 1e-5;
#ifdef TAKT_NORM_EPS
    TAKT_TAKE_REAL(to->norm_epsilon, TAKT_NORM_EPS, 0, 3.4e38);
#endif
    to->rope_theta = 10000;
#ifdef TAKT_ROPE_THETA
    TAKT_TAKE_REAL(to->rope_theta, TAKT_ROPE_THETA, 0, 1e308);
#endif
#ifdef TAKT_MODEL_TYPE
    TAKT_TAKE_TEXT(to->model_type, TAKT_MODEL_TYPE);
#endif
#ifdef TAKT_SLIDING_WINDOW
    TAKT_TAKE_COUNT(to->sliding_window, TAKT_SLIDING_WINDOW, 1, UINT32_MAX);
#endif
}

static inline void takt_take_files(takt_file_data_settings *to)
{
    (void)to;
    to->format = TAKT_FILE_FORMAT_AUTO;
#ifdef TAKT_DATA_FORMAT
    TAKT_TAKE_CHOICE(to->format, TAKT_DATA_FORMAT, TAKT_DATA_FORMAT_WORDS);
#endif
#ifdef TAKT_SHUFFLE
    TAKT_TAKE_COUNT(to->shuffle, TAKT_SHUFFLE, 0, 1);
#endif
#ifdef TAKT_NO_SHUFFLE
    TAKT_TAKE_COUNT(to->keeps_order, TAKT_NO_SHUFFLE, 0, 1);
#endif
#ifdef TAKT_EPOCHS
    TAKT_TAKE_COUNT(to->epochs, TAKT_EPOCHS, 1, 1000000);
#endif
}

static inline void takt_take_examples(takt_examples_settings *to)
{
    (void)to;
    to->learn = TAKT_LEARN_ASSISTANT;
#ifdef TAKT_LEARN
    TAKT_TAKE_CHOICE(to->learn, TAKT_LEARN, TAKT_LEARN_WORDS);
#endif
#ifdef TAKT_CHAT_TEMPLATE
    TAKT_TAKE_TEXT(to->chat_template, TAKT_CHAT_TEMPLATE);
#endif
}

static inline void takt_take_sealing(takt_seal_settings *to)
{
    (void)to;
#ifdef TAKT_SEAL_WITHOUT
    TAKT_TAKE_LIST(to->left_out, TAKT_SEAL_WITHOUT, TAKT_SEAL_PART_WORDS);
#endif
#ifdef TAKT_SEAL_PROFILE
    TAKT_TAKE_CHOICE(to->profile, TAKT_SEAL_PROFILE, TAKT_SEAL_PROFILE_WORDS);
#endif
}

static inline void takt_take_tune(takt_tune_settings *to)
{
    (void)to;
#ifdef TAKT_OUT_DIR
    TAKT_TAKE_TEXT(to->folder, TAKT_OUT_DIR);
#endif
#ifdef TAKT_MAX_MS
    TAKT_TAKE_COUNT(to->most_ms, TAKT_MAX_MS, 1, UINT32_MAX);
#endif
#ifdef TAKT_MIX
    TAKT_TAKE_REAL(to->general_share, TAKT_MIX, 0, 101);
#endif
#ifdef TAKT_REPLAY
    TAKT_TAKE_REAL(to->old_share, TAKT_REPLAY, 0, 101);
#endif
#ifdef TAKT_HOLD_OUT
    TAKT_TAKE_REAL(to->held_out_share, TAKT_HOLD_OUT, 0, 1);
#endif
#ifdef TAKT_MAX_BROKEN
    TAKT_TAKE_REAL(to->broken_share, TAKT_MAX_BROKEN, 0, 2);
#endif
#ifdef TAKT_KEEP_VERSIONS
    TAKT_TAKE_COUNT(to->version_count, TAKT_KEEP_VERSIONS, 1, UINT32_MAX);
#endif
#ifdef TAKT_NO_YIELD
    TAKT_TAKE_COUNT(to->keeps_priority, TAKT_NO_YIELD, 0, 1);
#endif
}

/* Up to here, `make settings` writes this file. */
/* clang-format on */

#endif
