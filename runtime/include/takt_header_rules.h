/* Settings of a configuration header that cannot be, or cannot go together, stop the build here.
 * Public, as a part of takt_header.h. */
#ifndef TAKT_HEADER_RULES_H
#define TAKT_HEADER_RULES_H

#include "takt.h"
#include "takt_seal.h"
#include "takt_settings.h"

/* C11 has no constant comparison of real numbers, but gcc and clang fold one. */
#ifdef __cplusplus
#define TAKT_DEMAND_REAL static_assert
#else
#define TAKT_DEMAND_REAL __extension__ _Static_assert
#endif

#define TAKT_LENGTH_OF(array) (sizeof(array) / sizeof((array)[0]))

/* Each sets a field, and names the macro if its value cannot be. */
/* clang-format off */
#define TAKT_TAKE_COUNT(field, macro, least, most) \
    static_assert(((macro) > (least) || (macro) == (least)) && (macro) % 1 == 0 && \
                      ((unsigned long long)(macro) < (most) || (unsigned long long)(macro) == (most)), \
                  #macro ": use " #least " to " #most); \
    (field) = (macro)
#define TAKT_TAKE_REAL(field, macro, least, below) \
    TAKT_DEMAND_REAL(__builtin_constant_p(1) ? (macro) >= (least) && (macro) < (below) : 0, \
                     #macro ": use " #least " or more, below " #below); \
    (field) = (macro)
#define TAKT_TAKE_TEXT(field, macro) (field) = __extension__ "" macro
#define TAKT_TAKE_TEXTS(field, macro, most) \
    { \
        const char *const texts[] = {macro}; \
        static_assert(TAKT_LENGTH_OF(texts) <= (most), #macro ": give at most " #most); \
        memcpy(field, texts, sizeof texts); \
    }
#define TAKT_WORD_NAME(word, value) " " #value
#define TAKT_WORD_BITS(word, value) | (unsigned)(value)
#define TAKT_WORD_MARK(word, value) | 1U << (value)
#define TAKT_TAKE_CHOICE(field, macro, words) \
    static_assert((0U words(TAKT_WORD_MARK)) >> (macro) & 1, \
                  #macro ": use one of" words(TAKT_WORD_NAME)); \
    (field) = (macro)
#define TAKT_TAKE_LIST(field, macro, words) \
    static_assert(((unsigned)(macro) & ~(0U words(TAKT_WORD_BITS))) == 0, \
                  #macro ": use any of" words(TAKT_WORD_NAME)); \
    (field) = (macro)
/* clang-format on */

#ifndef TAKT_DP
#define TAKT_DP 1
#endif
#ifndef TAKT_PP
#define TAKT_PP 1
#endif
#ifndef TAKT_SP
#define TAKT_SP 1
#endif
#ifndef TAKT_TP
#define TAKT_TP 1
#endif

#define TAKT_RANKS ((long long)(TAKT_DP) * (TAKT_PP) * (TAKT_SP) * (TAKT_TP))
static_assert(TAKT_RANKS <= TAKT_MAX_RANKS,
              "TAKT_DP x TAKT_PP x TAKT_SP x TAKT_TP is more than TAKT_MAX_RANKS");

/* False, and no division, where a count is 0. */
#define TAKT_DIVIDES(part, whole) ((part) > 0 && (whole) % ((part) > 0 ? (part) : 1) == 0)

#if defined(TAKT_LAYERS) != defined(TAKT_HIDDEN) || defined(TAKT_LAYERS) != defined(TAKT_HEADS)
#error "a Llama needs all of TAKT_LAYERS, TAKT_HIDDEN and TAKT_HEADS"
#elif defined(TAKT_LAYERS)
static_assert(TAKT_PP <= TAKT_LAYERS, "TAKT_PP makes more stages than TAKT_LAYERS; lower it");
static_assert(TAKT_DIVIDES(TAKT_TP, TAKT_HEADS), "TAKT_TP must divide TAKT_HEADS");
#ifdef TAKT_HEAD_DIM
static_assert(TAKT_DIVIDES(2, TAKT_HEAD_DIM), "TAKT_HEAD_DIM: rotary positions need an even width");
#else
static_assert(TAKT_DIVIDES(2 * (TAKT_HEADS), TAKT_HIDDEN),
              "TAKT_HIDDEN must be an even multiple of TAKT_HEADS, unless TAKT_HEAD_DIM is set");
#endif
#ifdef TAKT_KV_HEADS
static_assert(TAKT_DIVIDES(TAKT_KV_HEADS, TAKT_HEADS), "TAKT_KV_HEADS must divide TAKT_HEADS");
static_assert(TAKT_DIVIDES(TAKT_TP, TAKT_KV_HEADS), "TAKT_TP must divide TAKT_KV_HEADS");
#endif
#endif

#ifdef TAKT_MICROBATCHES
static_assert(TAKT_DIVIDES(TAKT_DP, TAKT_MICROBATCHES), "TAKT_DP must divide TAKT_MICROBATCHES");
static_assert((TAKT_MICROBATCHES) <= (long long)(TAKT_MAX_MICROBATCHES) * (TAKT_DP),
              "TAKT_MICROBATCHES gives a replica more than TAKT_MAX_MICROBATCHES");
#endif
#ifdef TAKT_SEQ
static_assert(TAKT_DIVIDES(TAKT_SP, TAKT_SEQ), "TAKT_SP must divide TAKT_SEQ");
#endif
#if defined(TAKT_WARMUP) && defined(TAKT_DECAY_STEPS)
static_assert((TAKT_DECAY_STEPS) == 0 || (TAKT_DECAY_STEPS) > (TAKT_WARMUP),
              "TAKT_DECAY_STEPS is the step at which the decay ends, after TAKT_WARMUP");
#endif

#ifndef TAKT_NO_SAVE
#define TAKT_NO_SAVE 0
#endif
#if (TAKT_NO_SAVE) || !(TAKT_WITH_CHECKPOINTS)
#undef TAKT_NUMBER_RUNS
#endif
#ifndef TAKT_NUMBER_RUNS
#define TAKT_NUMBER_RUNS 0
#endif
#if (TAKT_NO_SAVE) && defined(TAKT_CHECKPOINT_DIR)
#error "TAKT_NO_SAVE keeps nothing, and TAKT_CHECKPOINT_DIR is for saving; keep one"
#endif

#ifdef TAKT_OUT_DIR
#if !(TAKT_WITH_TUNE)
#error "TAKT_OUT_DIR asks for a night, which needs TAKT_WITH_TUNE and the features that it needs"
#elif !defined(TAKT_MODEL_DIR) || !defined(TAKT_DATA)
#error "TAKT_OUT_DIR asks for a night, which needs TAKT_MODEL_DIR and TAKT_DATA"
#elif defined(TAKT_LAYERS) || defined(TAKT_FROZEN_ACTIONS)
#error                                                                                             \
    "a night takes its shape from TAKT_MODEL_DIR and plans for that; drop TAKT_LAYERS and the like"
#elif (TAKT_NO_SAVE) || defined(TAKT_EVAL_BATCHES) || defined(TAKT_DATA_FORMAT)
#error "TAKT_NO_SAVE, TAKT_EVAL_BATCHES and TAKT_DATA_FORMAT do not go with a night; drop them"
#endif
#ifdef TAKT_ENDLESS
static_assert(!(TAKT_ENDLESS), "a night ends, to be judged; drop TAKT_ENDLESS");
#endif
#else
#if defined(TAKT_MAX_MS) || defined(TAKT_GENERAL) || defined(TAKT_GUARD) || defined(TAKT_MIX) ||   \
    defined(TAKT_REPLAY) || defined(TAKT_HOLD_OUT) || defined(TAKT_MAX_BROKEN) ||                  \
    defined(TAKT_KEEP_VERSIONS)
#error "the settings of a night need TAKT_OUT_DIR"
#endif
#if defined(TAKT_ADAPTER_DIR) && (!(TAKT_WITH_MODEL_FOLDERS) || !defined(TAKT_LORA))
#error "TAKT_ADAPTER_DIR needs TAKT_WITH_MODEL_FOLDERS, and TAKT_LORA as the adapter has it"
#endif
#if (defined(TAKT_CHECKPOINT_EVERY) || defined(TAKT_CHECKPOINT_SECONDS)) &&                        \
    !defined(TAKT_CHECKPOINT_DIR) && !(TAKT_NUMBER_RUNS)
#error "TAKT_CHECKPOINT_EVERY and TAKT_CHECKPOINT_SECONDS need TAKT_CHECKPOINT_DIR"
#endif
#if (defined(TAKT_EVAL_EVERY) || defined(TAKT_EVAL_BATCHES)) && !defined(TAKT_EVAL_DATA)
#error "TAKT_EVAL_EVERY and TAKT_EVAL_BATCHES need TAKT_EVAL_DATA"
#endif
#endif

#if defined(TAKT_SWAP_DIR) && defined(TAKT_SWAP_DEVICE)
#error "TAKT_SWAP_DIR and TAKT_SWAP_DEVICE each say where to swap; keep one"
#endif

#if !(TAKT_WITH_SWAP) && (defined(TAKT_SWAP_DIR) || defined(TAKT_SWAP_DEVICE))
#error "TAKT_SWAP_DIR and TAKT_SWAP_DEVICE need TAKT_WITH_SWAP"
#endif
#if !(TAKT_WITH_CHECKPOINTS) && defined(TAKT_CHECKPOINT_DIR)
#error "TAKT_CHECKPOINT_DIR needs TAKT_WITH_CHECKPOINTS"
#endif
#if !(TAKT_WITH_MODEL_FOLDERS) && defined(TAKT_MODEL_DIR)
#error "TAKT_MODEL_DIR needs TAKT_WITH_MODEL_FOLDERS"
#endif
#if !(TAKT_WITH_EXAMPLES) && (defined(TAKT_LEARN) || defined(TAKT_CHAT_TEMPLATE))
#error "TAKT_LEARN and TAKT_CHAT_TEMPLATE need TAKT_WITH_EXAMPLES"
#endif
#if !(TAKT_WITH_EVALUATION) && defined(TAKT_EVAL_DATA)
#error "TAKT_EVAL_DATA needs TAKT_WITH_EVALUATION"
#endif
#if !(TAKT_WITH_PLANNER) && defined(TAKT_LAYERS) && !defined(TAKT_FROZEN_ACTIONS)
#error "without TAKT_WITH_PLANNER, write the header with 'takt plan --format header --freeze'"
#endif
#ifdef TAKT_DTYPE
static_assert((TAKT_WITH_BF16) || (TAKT_DTYPE) != TAKT_DTYPE_BF16,
              "TAKT_DTYPE_BF16 needs TAKT_WITH_BF16");
static_assert((TAKT_WITH_INT16) || (TAKT_DTYPE) != TAKT_DTYPE_INT16,
              "TAKT_DTYPE_INT16 needs TAKT_WITH_INT16");
#endif
#ifdef TAKT_REQUIRE
static_assert((TAKT_WITH_SEAL) || !((TAKT_REQUIRE)&TAKT_REQUIRE_SEAL),
              "TAKT_REQUIRE_SEAL needs TAKT_WITH_SEAL");
#ifdef TAKT_SEAL_WITHOUT
static_assert((TAKT_SEAL_WITHOUT) == 0 || !((TAKT_REQUIRE)&TAKT_REQUIRE_SEAL),
              "TAKT_REQUIRE_SEAL means every part, and TAKT_SEAL_WITHOUT leaves one out; keep one");
#endif
#endif

#ifdef TAKT_ARENA_BYTES
static_assert((TAKT_ARENA_BYTES) > 0 && (TAKT_ARENA_BYTES) >= TAKT_STACK_BYTES,
              "TAKT_ARENA_BYTES has no room even for a thread's stack; 'takt plan' gives the size");
#endif

#endif
