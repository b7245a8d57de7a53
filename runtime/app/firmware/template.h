/* A configuration header to copy, and the list of all that one can set.
 *
 *     make CONFIG=my_board.h
 *
 * A line that is commented out shows the default, or "...", or an example where it says so. Text
 * goes in quotes, and several paths have commas between them. A relative path starts where the
 * firmware runs; for /init that is /. */
#ifndef MY_BOARD_H
#define MY_BOARD_H

/* A small run. Without a model and data, only the library is built. */
#define TAKT_LAYERS 4
#define TAKT_HIDDEN 64
#define TAKT_HEADS 4
#define TAKT_DATA "README.md"
#define TAKT_STEPS 20
#define TAKT_PP 2

/* The flags of `takt train`. From here, `make settings` writes this file. */

/* ---- Night ---- */

/* --out: the folder of the versions, whose current/ is the one to serve */
// #define TAKT_OUT_DIR ...

/* --max-seconds: end within this time, saved, for the next night to go on */
// #define TAKT_MAX_MS ...

/* --general: general conversations to mix in (default those that come with takt) */
// #define TAKT_GENERAL ...

/* --guard: others, on which forgetting is measured (default those that come with takt) */
// #define TAKT_GUARD ...

/* --mix: general conversations for each of the site's; 0 for none (default the night's choice) */
// #define TAKT_MIX 0

/* --replay: old examples for each new one (default the night's choice) */
// #define TAKT_REPLAY 0

/* --hold-out: the share of prompts that judge, and are never trained on (default 0.1) */
// #define TAKT_HOLD_OUT 0

/* --max-broken: the share of the logs' lines that may be broken, and are then skipped (default
 * 0.1) */
// #define TAKT_MAX_BROKEN 0

/* --keep-versions: keep so many, the served one among them (default 3) */
// #define TAKT_KEEP_VERSIONS ...

/* --no-yield: do not leave the CPU and the disk to other programs first */
// #define TAKT_NO_YIELD 0

/* ---- Model ---- */

/* --model: a Hugging Face folder or a GGUF file to start from */
// #define TAKT_MODEL_DIR ...

/* --layers: or a fresh model of this many blocks */
// #define TAKT_LAYERS ...

/* --hidden: its width */
// #define TAKT_HIDDEN ...

/* --heads: its attention heads */
// #define TAKT_HEADS ...

/* --kv-heads: its key-value heads (default TAKT_HEADS) */
// #define TAKT_KV_HEADS ...

/* --head-dim: a head's width (default hidden / heads) */
// #define TAKT_HEAD_DIM ...

/* --ffn: the MLP's width (default 2.75 x hidden) */
// #define TAKT_FFN ...

/* --vocab: tokens in its vocabulary */
// #define TAKT_VOCAB 256

/* --tied: its head shares the embedding's weights */
// #define TAKT_TIED 0

/* --norm-eps: RMSNorm's epsilon */
// #define TAKT_NORM_EPS 1e-5

/* --rope-theta: the base of rotary positions */
// #define TAKT_ROPE_THETA 10000

/* --model-type: its family (default llama) */
// #define TAKT_MODEL_TYPE ...

/* --sliding-window: the most tokens that it attends to */
// #define TAKT_SLIDING_WINDOW ...

/* ---- Adapters ---- */

/* --lora: freeze the model, and train low-rank adapters */
// #define TAKT_LORA ...

/* --lora-alpha: their update is scaled by X / rank (default 2 x rank) */
// #define TAKT_LORA_ALPHA 0

/* --rslora: or by X / the root of the rank */
// #define TAKT_RSLORA 0

/* --lora-targets: the linear maps that get one, as PEFT names them, such as q_proj,v_proj or
 * lm_head (default all-linear, which is all of the blocks') */
// #define TAKT_LORA_TARGETS ...

/* --adapter: start from this PEFT adapter, whose settings then hold */
// #define TAKT_ADAPTER_DIR ...

/* ---- Data and length ---- */

/* --data: conversations or documents as JSON or text, or token files (.npy, llm.c's or bare);
 * several are joined in order, and a pattern stands for its matches */
// #define TAKT_DATA ...

/* --data-format: what a file without a header holds; text makes each byte a token, as auto does
 * for a model without a tokenizer; one of TAKT_FILE_FORMAT_AUTO, TAKT_FILE_FORMAT_TEXT,
 * TAKT_FILE_FORMAT_UINT16, TAKT_FILE_FORMAT_UINT32 */
// #define TAKT_DATA_FORMAT TAKT_FILE_FORMAT_AUTO

/* --learn: which turns of a conversation are learnt; one of TAKT_LEARN_ASSISTANT,
 * TAKT_LEARN_LAST, TAKT_LEARN_ALL */
// #define TAKT_LEARN TAKT_LEARN_ASSISTANT

/* --chat-template: a Jinja template for conversations (default the model's own) */
// #define TAKT_CHAT_TEMPLATE ...

/* --seq: tokens in a sequence, or in a row of examples, which choose it if it is not given */
// #define TAKT_SEQ 64

/* --micro-batch: sequences in a microbatch; examples choose it too */
// #define TAKT_MICRO_BATCH 2

/* --microbatches: microbatches in a step or a batch, over all replicas; examples choose it too */
// #define TAKT_MICROBATCHES 8

/* --shuffle: permute token files and bytes anew in each epoch, as examples are by default */
// #define TAKT_SHUFFLE 0

/* --no-shuffle: keep the data's order, also where a checkpoint did not */
// #define TAKT_NO_SHUFFLE 0

/* --steps: train until step N, counted from the start of training (default 100, or one epoch of
 * examples) */
// #define TAKT_STEPS ...

/* --epochs: or until the data has been passed over N times */
// #define TAKT_EPOCHS ...

/* --more-steps: or N steps from wherever this run resumes */
// #define TAKT_MORE_STEPS ...

/* --endless: or until SIGTERM or SIGINT */
// #define TAKT_ENDLESS 0

/* ---- Validation ---- */

/* --eval-data: report the loss on these, read like TAKT_DATA but never shuffled, before the
 * first step, before each save and after the last step; the best checkpoint is kept */
// #define TAKT_EVAL_DATA ...

/* --eval-every: and after every N steps */
// #define TAKT_EVAL_EVERY 0

/* --eval-batches: only the first N batches of TAKT_MICROBATCHES x TAKT_MICRO_BATCH windows
 * (default all) */
// #define TAKT_EVAL_BATCHES ...

/* ---- Recipe ---- */

/* --lr: the learning rate (default 0.001; 2e-05 with TAKT_MODEL_DIR, and 0.0002 for adapters) */
// #define TAKT_LR ...

/* --min-lr: the rate from TAKT_DECAY_STEPS on; with TAKT_EPOCHS, that is by default the last
 * step */
// #define TAKT_MIN_LR 0

/* --warmup: step s, from 1, uses the rate x min(1, s / N) (default 0, and 10 with TAKT_MODEL_DIR
 * or adapters and no TAKT_LR) */
// #define TAKT_WARMUP ...

/* --decay-steps: the rate then follows half a cosine down to TAKT_MIN_LR at step N; 0 for no
 * decay */
// #define TAKT_DECAY_STEPS 0

/* --beta1: AdamW's first beta */
// #define TAKT_BETA1 0.9

/* --beta2: AdamW's second beta */
// #define TAKT_BETA2 0.95

/* --eps: AdamW's epsilon */
// #define TAKT_EPS 1e-8

/* --weight-decay: acts on matrices only */
// #define TAKT_WEIGHT_DECAY 0.1

/* --clip: the largest gradient norm; 0 for no limit */
// #define TAKT_CLIP 1

/* --dropout: on the output of attention and MLP */
// #define TAKT_DROPOUT 0

/* --fixed-layers: leave the first N layers untrained; the embedding is the first */
// #define TAKT_FIXED_LAYERS 0

/* --seed: for fresh weights, dropout and shuffling */
// #define TAKT_SEED 0

/* --skip-nonfinite: skip up to N steps, over all of training, whose loss or norm is not finite */
// #define TAKT_SKIP_NONFINITE 0

/* --dtype: of products; sums and weights stay fp32; one of TAKT_DTYPE_FP32, TAKT_DTYPE_BF16,
 * TAKT_DTYPE_INT16 */
// #define TAKT_DTYPE TAKT_DTYPE_FP32

/* ---- Layout ---- */

/* --dp: replicas, which share out the microbatches */
// #define TAKT_DP 1

/* --pp: pipeline ranks, each a process */
// #define TAKT_PP 1

/* --sp: ranks that split each sequence */
// #define TAKT_SP 1

/* --tp: ranks that split each layer */
// #define TAKT_TP 1

/* --sp-ranks: only the first N ranks form sequence groups (default all) */
// #define TAKT_SP_RANKS ...

/* --sync-input: N consecutive ranks get their batch from the first (default pp x sp x tp) */
// #define TAKT_SYNC_INPUT ...

/* --chunks: stages on each rank (default the schedule's) */
// #define TAKT_CHUNKS ...

/* --threads: compute threads on each rank (default usable cores / ranks, and 1 in a header) */
// #define TAKT_THREADS 1

/* --schedule: gpipe, 1f1b, eager-1f1b, interleaved, zb-h1, zb-v, v-half, v-min, dualpipe-v,
 * auto, or a file in PyTorch's CSV, whose name has a dot or a slash (default auto) */
// #define TAKT_SCHEDULE ...

/* --costs: plan by what 'takt profile' measured (default operation counts) */
// #define TAKT_COSTS_JSON ...

/* ---- Memory ---- */

/* --memory: the most that one rank's arena may take; takt chooses what other settings leave open */
// #define TAKT_MEMORY_BYTES 0

/* --total-memory: the most that all of takt's processes on a machine hold together, planning and
 * loading included (default what is available) */
// #define TAKT_TOTAL_MEMORY_BYTES 0

/* --host-memory: with a GPU, TAKT_MEMORY_BYTES limits the block on it and this the arena; what
 * swaps and finds no room there goes to TAKT_SWAP_DIR */
// #define TAKT_HOST_MEMORY_BYTES 0

/* --recompute: when dropped activations are rebuilt; one of TAKT_RECOMPUTE_NONE,
 * TAKT_RECOMPUTE_FULL, TAKT_RECOMPUTE_ADVANCE, TAKT_RECOMPUTE_BUBBLE, TAKT_RECOMPUTE_AUTO */
// #define TAKT_RECOMPUTE TAKT_RECOMPUTE_AUTO

/* --weight-copies: whether int16 quantises weights once a step; auto does where memory allows;
 * one of TAKT_WEIGHT_COPIES_AUTO, TAKT_WEIGHT_COPIES_OFF, TAKT_WEIGHT_COPIES_ON */
// #define TAKT_WEIGHT_COPIES TAKT_WEIGHT_COPIES_AUTO

/* --swap: what to keep on disk; any of TAKT_SWAP_ACTIVATIONS, TAKT_SWAP_OPTIMIZER,
 * TAKT_SWAP_GRADIENTS, TAKT_SWAP_WEIGHTS, TAKT_SWAP_AUTO */
// #define TAKT_SWAP TAKT_SWAP_AUTO

/* --swap-dir: where; give up to 8 to stripe over drives; {rank} and {local_rank} stand for those
 * numbers */
// #define TAKT_SWAP_DIR ...

/* --swap-device: or a blank raw partition, which the ranks of a machine share and overwrite */
// #define TAKT_SWAP_DEVICE ...

/* ---- Checkpoints ---- */

/* --checkpoint-dir: save here after the last step, and on SIGTERM or SIGINT (default a new
 * takt-runs/N) */
// #define TAKT_CHECKPOINT_DIR ...

/* --no-save: or keep nothing */
// #define TAKT_NO_SAVE 0

/* --checkpoint-every: also save every N steps, while training goes on */
// #define TAKT_CHECKPOINT_EVERY 0

/* --checkpoint-seconds: and every N seconds; 0 for never */
// #define TAKT_CHECKPOINT_SECONDS 600

/* --checkpoint-keep: keep the newest N, and the best */
// #define TAKT_CHECKPOINT_KEEP 2

/* --allow-change: what may differ from the checkpoint; any of TAKT_CHANGE_DATA,
 * TAKT_CHANGE_RECIPE, TAKT_CHANGE_MODEL */
// #define TAKT_ALLOW_CHANGE 0

/* ---- Machine ---- */

/* --timeout: how long a rank waits for a silent peer or disk */
// #define TAKT_TIMEOUT_MS 60000

/* --seal-without: seal, but leave these parts out; any of TAKT_SEAL_MEMORY, TAKT_SEAL_SECCOMP,
 * TAKT_SEAL_LANDLOCK, TAKT_SEAL_IO_URING */
// #define TAKT_SEAL_WITHOUT 0

/* --seal-profile: seal by this profile; GPUs and MPI need loose (default strict); one of
 * TAKT_SEAL_STRICT, TAKT_SEAL_LOOSE */
// #define TAKT_SEAL_PROFILE ...

/* --require: fail at init rather than go on without; any of TAKT_REQUIRE_PINNED,
 * TAKT_REQUIRE_DIRECT, TAKT_REQUIRE_SEAL */
// #define TAKT_REQUIRE 0

/* --isa: amx, avx512bf16, avx512vnni, avx512, avxvnni, avx2, neon or portable (default the best
 * here) */
// #define TAKT_ISA ...

/* --device: the GPU of a machine's first rank; the others take the next ones */
// #define TAKT_DEVICE 0

/* --disk-engine: io_uring, io_uring-unregistered, libaio or pwrite (default the first that
 * works) */
// #define TAKT_DISK_ENGINE ...

/* ---- Output ---- */

/* --json: JSON, and nothing else, on standard output */
// #define TAKT_JSON 0

/* --quiet: only notices and errors on standard error */
// #define TAKT_QUIET 0

/* --print-every: without TAKT_JSON, keep a line for every N steps */
// #define TAKT_PRINT_EVERY ...

/* --tensorboard: write the loss, the rate and the speed there, as event files for TensorBoard */
// #define TAKT_TENSORBOARD_DIR ...

/* Up to here, `make settings` writes this file. */

/* ---- What only a header has ---- */

/* The static arena of each rank. More than the run needs does no harm, and less is refused. Left
 * out, make measures it, which a cross build cannot do. A night, which TAKT_OUT_DIR asks for, is
 * planned within it, and it is by default what TAKT_TOTAL_MEMORY_BYTES leaves. */
// #define TAKT_ARENA_BYTES ...

/* With TAKT_CHECKPOINT_DIR, every start resumes. Without it each start saves in a new takt-runs/N,
 * and /init goes on with takt-runs/1 of its drive. In a program of your own this is 0 unless the
 * header sets it. */
// #define TAKT_NUMBER_RUNS 1

/* Patterns are matched at each start, and the names must fit in this: 48 and its path for each. */
// #define TAKT_DATA_LIST_BYTES 131072

/* The text of a schedule's file. TAKT_COSTS_JSON, too, is a file's text. */
// #define TAKT_SCHEDULE_CSV ...

/* For a program of your own, which reads takt_report.h's trace. */
// #define TAKT_TRACE 0

/* Written by `takt plan --format header`: what only a model's folder says. */
// #define TAKT_ROPE_FACTOR ...
// #define TAKT_ROPE_LOW_FREQUENCY_FACTOR ...
// #define TAKT_ROPE_HIGH_FREQUENCY_FACTOR ...
// #define TAKT_ROPE_ORIGINAL_POSITIONS ...
// #define TAKT_SHAPE_FIELDS(SET) ...
// #define TAKT_PADDING_TOKEN ...
// #define TAKT_POSITIONS ...
// #define TAKT_BEGIN_TOKEN ...
// #define TAKT_END_TOKENS ...

/* Written by it too: the block on a GPU, scratch memory for a program of your own, and with
 * --freeze the strategy, so that the target needs no planner. These hold for one release. */
// #define TAKT_DEVICE_BYTES ...
// #define TAKT_SCRATCH_BYTES ...
// #define TAKT_FROZEN_ACTIONS ...
// #define TAKT_FROZEN_STAGE_LAYERS ...
// #define TAKT_FROZEN_RECOMPUTE ...
// #define TAKT_FROZEN_DROPPED ...
// #define TAKT_FROZEN_SWAP_SHARES ...
// #define TAKT_FROZEN_SWAP_LEAD ...
// #define TAKT_FROZEN_SWAP_BUDGETS ...
// #define TAKT_FROZEN_SPILL ...
// #define TAKT_FROZEN_STREAM ...

/* ---- The watchdog ---- */

/* By default /init feeds /dev/watchdog if there is one, and any other process none. A path that is
 * set must open; "" is none. */
// #define TAKT_WATCHDOG "/dev/watchdog"

/* 0 takes it from the plan. Less than TAKT_TIMEOUT_MS and the plan's longest job is refused. */
// #define TAKT_WATCHDOG_SECONDS 0

/* ---- As /init. Any other process mounts nothing, and exits when it ends. ---- */

/* TAKT_EXIT, TAKT_HALT, TAKT_POWER_OFF or TAKT_REBOOT. A stop by SIGTERM counts as an end. Linux
 * panics when its /init exits, so TAKT_EXIT is for containers. */
// #define TAKT_ON_END TAKT_POWER_OFF
// #define TAKT_ON_FAILURE TAKT_REBOOT

/* TAKT_REBOOT is only for what a reboot can cure, and for so many times without a new checkpoint;
 * otherwise the machine powers off. Resets count too. takt-failure.txt on the drive says why. */
// #define TAKT_REBOOTS 3

/* Example: the filesystem for data, swap and checkpoints. */
// #define TAKT_MOUNT_DEVICE "/dev/nvme0n1p1"
// #define TAKT_MOUNT_DIR "/data"
// #define TAKT_MOUNT_TYPE "ext4"
// #define TAKT_MOUNT_OPTIONS ""

/* How long a drive may take to appear. */
// #define TAKT_DEVICE_WAIT_MS 30000

/* ---- The library's capacities; board/takt_config.h explains each ---- */

// #define TAKT_MAX_RANKS 4096
// #define TAKT_MAX_THREADS 256
// #define TAKT_MAX_LAYERS 4096
// #define TAKT_MAX_MICROBATCHES 16384
// #define TAKT_MAX_JOBS (1 << 23)
// #define TAKT_LANE_DEPTH 256
// #define TAKT_STACK_BYTES 196608
// #define TAKT_LINK_SLOTS 8
// #define TAKT_LINK_SLOT_BYTES 262144
// #define TAKT_CUDA_SUM_BYTES 67108864

/* ---- The library's features; arena/takt_features.h explains each ---- */

// #define TAKT_WITH_PLANNER 1
// #define TAKT_WITH_REPORTS TAKT_WITH_PLANNER
// #define TAKT_WITH_SWAP 1
// #define TAKT_WITH_CHECKPOINTS 1
// #define TAKT_WITH_MODEL_FOLDERS 1
// #define TAKT_WITH_GGUF 1
// #define TAKT_WITH_EXAMPLES TAKT_WITH_MODEL_FOLDERS
// #define TAKT_WITH_EXPERTS 1
// #define TAKT_WITH_LINEAR_ATTENTION 1
// #define TAKT_WITH_EVALUATION 1
// #define TAKT_WITH_TUNE 1
// #define TAKT_WITH_SEAL 1
// #define TAKT_WITH_IO_URING 1
// #define TAKT_WITH_LIBAIO 1
// #define TAKT_WITH_AVX2 1
// #define TAKT_WITH_AVX512 1
// #define TAKT_WITH_BF16 1
// #define TAKT_WITH_INT16 1

/* Example: insists on BOARD=cuda. */
// #define TAKT_WITH_CUDA 1

#endif
