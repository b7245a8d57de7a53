/* What a build of the library holds: 1 or 0 for each feature. One that is off leaves no code, and a
 * run that asks for it is refused. None changes a run's bits or the size of its arena. Public, as a
 * part of takt_config.h. */
#ifndef TAKT_FEATURES_H
#define TAKT_FEATURES_H

#include <assert.h>

#define TAKT_FEATURE(macro) static_assert((macro) == 0 || (macro) == 1, #macro ": use 0 or 1")

/* Schedules by name or from a file, and the search for a strategy. Without it, takt_compile takes
 * only a frozen strategy. */
#ifndef TAKT_WITH_PLANNER
#define TAKT_WITH_PLANNER 1
#endif
TAKT_FEATURE(TAKT_WITH_PLANNER);

/* Plans, pictures and traces as text: the writers of takt_report.h. They need the planner. */
#ifndef TAKT_WITH_REPORTS
#define TAKT_WITH_REPORTS TAKT_WITH_PLANNER
#endif
TAKT_FEATURE(TAKT_WITH_REPORTS);
static_assert((TAKT_WITH_PLANNER) || !(TAKT_WITH_REPORTS),
              "TAKT_WITH_REPORTS needs TAKT_WITH_PLANNER");

/* Swap to folders or a partition, and from a GPU to the host. */
#ifndef TAKT_WITH_SWAP
#define TAKT_WITH_SWAP 1
#endif
TAKT_FEATURE(TAKT_WITH_SWAP);

/* Saving and resuming, and the history of a run. */
#ifndef TAKT_WITH_CHECKPOINTS
#define TAKT_WITH_CHECKPOINTS 1
#endif
TAKT_FEATURE(TAKT_WITH_CHECKPOINTS);

/* Reading Hugging Face folders. With checkpoints, also exporting and inspecting. */
#ifndef TAKT_WITH_MODEL_FOLDERS
#define TAKT_WITH_MODEL_FOLDERS 1
#endif
TAKT_FEATURE(TAKT_WITH_MODEL_FOLDERS);

/* GGUF files as models and as exports. They need the feature above. */
#ifndef TAKT_WITH_GGUF
#define TAKT_WITH_GGUF TAKT_WITH_MODEL_FOLDERS
#endif
TAKT_FEATURE(TAKT_WITH_GGUF);
static_assert((TAKT_WITH_MODEL_FOLDERS) || !(TAKT_WITH_GGUF),
              "TAKT_WITH_GGUF needs TAKT_WITH_MODEL_FOLDERS");

/* Text and conversations as data: the tokenizer, with PCRE2 and utf8proc, and chat templates. They
 * need model folders. */
#ifndef TAKT_WITH_EXAMPLES
#define TAKT_WITH_EXAMPLES TAKT_WITH_MODEL_FOLDERS
#endif
TAKT_FEATURE(TAKT_WITH_EXAMPLES);
static_assert((TAKT_WITH_MODEL_FOLDERS) || !(TAKT_WITH_EXAMPLES),
              "TAKT_WITH_EXAMPLES needs TAKT_WITH_MODEL_FOLDERS");

/* Models with a mixture of experts, and the host's kernels for them. */
#ifndef TAKT_WITH_EXPERTS
#define TAKT_WITH_EXPERTS 1
#endif
TAKT_FEATURE(TAKT_WITH_EXPERTS);

/* The kernels and the layers of linear attention, which Qwen3.5 has. */
#ifndef TAKT_WITH_LINEAR_ATTENTION
#define TAKT_WITH_LINEAR_ATTENTION 1
#endif
TAKT_FEATURE(TAKT_WITH_LINEAR_ATTENTION);

/* takt_evaluate. */
#ifndef TAKT_WITH_EVALUATION
#define TAKT_WITH_EVALUATION 1
#endif
TAKT_FEATURE(TAKT_WITH_EVALUATION);

/* takt_tune, with the general conversations that come with it. It needs the features named here. */
#define TAKT_CAN_TUNE                                                                              \
    ((TAKT_WITH_PLANNER) && (TAKT_WITH_CHECKPOINTS) && (TAKT_WITH_GGUF) && (TAKT_WITH_EXAMPLES) && \
     (TAKT_WITH_EVALUATION))
#ifndef TAKT_WITH_TUNE
#define TAKT_WITH_TUNE TAKT_CAN_TUNE
#endif
TAKT_FEATURE(TAKT_WITH_TUNE);
static_assert(TAKT_CAN_TUNE || !(TAKT_WITH_TUNE),
              "TAKT_WITH_TUNE needs the planner, checkpoints, GGUF, examples and evaluation");

/* takt_seal. The firmware is sealed unless this is 0. */
#ifndef TAKT_WITH_SEAL
#define TAKT_WITH_SEAL 1
#endif
TAKT_FEATURE(TAKT_WITH_SEAL);

/* Disk engines, each with its library. Without both, takt uses pwrite. */
#ifndef TAKT_WITH_IO_URING
#define TAKT_WITH_IO_URING 1
#endif
TAKT_FEATURE(TAKT_WITH_IO_URING);
#ifndef TAKT_WITH_LIBAIO
#define TAKT_WITH_LIBAIO 1
#endif
TAKT_FEATURE(TAKT_WITH_LIBAIO);

/* The host's kernels, and checksums, for these instruction sets. Portable ones are always there. */
#ifndef TAKT_WITH_AVX2
#define TAKT_WITH_AVX2 1
#endif
TAKT_FEATURE(TAKT_WITH_AVX2);
#ifndef TAKT_WITH_AVX512
#define TAKT_WITH_AVX512 1
#endif
TAKT_FEATURE(TAKT_WITH_AVX512);

/* --dtype bf16. The host's kernels for AMX and AVX-512 BF16 need TAKT_WITH_AVX512 too. */
#ifndef TAKT_WITH_BF16
#define TAKT_WITH_BF16 1
#endif
TAKT_FEATURE(TAKT_WITH_BF16);

/* --dtype int16, on each instruction set that is built. */
#ifndef TAKT_WITH_INT16
#define TAKT_WITH_INT16 1
#endif
TAKT_FEATURE(TAKT_WITH_INT16);

/* Not a choice: whether the library is being built for the CUDA board. */
#ifdef TAKT_CUDA
#define TAKT_FOR_GPU 1
#else
#define TAKT_FOR_GPU 0
#endif

#endif
