/* Every setting of a run, once. Public. Flags, --help, headers, checkpoints, the ranks' comparison
 * and the names in messages come from this table, and `make settings` writes the rest from it:
 * takt_header_settings.h, the firmware's template.h and the tables of docs/cli.md.
 *
 *     GROUP(title, the commands that take its flags)
 *     ROW(flag, its value in --help, header macro, owner, field, type, default, use, help)
 *
 * owner  config, start, shape, files, examples, sealing or tune: the field is one of takt_config,
 *        takt_start, takt_llama_shape, takt_file_data_settings, takt_examples_settings,
 *        takt_seal_settings or takt_tune_settings. With `own` it is the command line's, and the
 *        firmware reads the macro itself. A night's defaults are those of takt_tune_default.
 * type   SWITCH(), COUNT(least, most), REAL(least, below), SIZE(), SECONDS() (kept in
 *        milliseconds), TEXT(), TEXTS(most), PATHS(), CHOICE(words) or LIST(words).
 * use    of a field of takt_config, as in TAKT_USE_ below.
 * help   may end in "(default ...)", where the default is no plain number. */
#ifndef TAKT_SETTINGS_H
#define TAKT_SETTINGS_H

enum {
    TAKT_USE_FREE = 0,
    TAKT_USE_SHARED = 1, /* all ranks must agree on it */
    TAKT_USE_SAVED = 2,  /* a checkpoint keeps it, as the default of a resume */
    TAKT_USE_SHARED_SAVED = 3,
    TAKT_USE_RECIPE = 5,        /* shared, and a resume refuses another value */
    TAKT_USE_RECIPE_IF_SET = 13 /* likewise, but 0 is not written, as in earlier checkpoints */
};

/* clang-format off */
#define TAKT_DATA_FORMAT_WORDS(WORD) \
    WORD("auto", TAKT_FILE_FORMAT_AUTO) WORD("text", TAKT_FILE_FORMAT_TEXT) \
    WORD("uint16", TAKT_FILE_FORMAT_UINT16) WORD("uint32", TAKT_FILE_FORMAT_UINT32)
#define TAKT_LEARN_WORDS(WORD) \
    WORD("assistant", TAKT_LEARN_ASSISTANT) WORD("last", TAKT_LEARN_LAST) \
    WORD("all", TAKT_LEARN_ALL)
#define TAKT_WEIGHT_COPIES_WORDS(WORD) WORD("auto", TAKT_WEIGHT_COPIES_AUTO) \
    WORD("off", TAKT_WEIGHT_COPIES_OFF) WORD("on", TAKT_WEIGHT_COPIES_ON)
#define TAKT_DTYPE_WORDS(WORD) WORD("fp32", TAKT_DTYPE_FP32) WORD("bf16", TAKT_DTYPE_BF16) \
    WORD("int16", TAKT_DTYPE_INT16)
#define TAKT_RECOMPUTE_WORDS(WORD) \
    WORD("none", TAKT_RECOMPUTE_NONE) WORD("full", TAKT_RECOMPUTE_FULL) \
    WORD("advance", TAKT_RECOMPUTE_ADVANCE) WORD("bubble", TAKT_RECOMPUTE_BUBBLE) \
    WORD("auto", TAKT_RECOMPUTE_AUTO)
#define TAKT_SWAP_WORDS(WORD) \
    WORD("activations", TAKT_SWAP_ACTIVATIONS) WORD("optimizer", TAKT_SWAP_OPTIMIZER) \
    WORD("gradients", TAKT_SWAP_GRADIENTS) WORD("weights", TAKT_SWAP_WEIGHTS) \
    WORD("all", 15) WORD("none", 0) WORD("auto", TAKT_SWAP_AUTO)
#define TAKT_CHANGE_WORDS(WORD) \
    WORD("data", TAKT_CHANGE_DATA) WORD("recipe", TAKT_CHANGE_RECIPE) \
    WORD("model", TAKT_CHANGE_MODEL)
#define TAKT_REQUIRE_WORDS(WORD) \
    WORD("pinned", TAKT_REQUIRE_PINNED) WORD("direct", TAKT_REQUIRE_DIRECT) \
    WORD("seal", TAKT_REQUIRE_SEAL)
#define TAKT_SEAL_PART_WORDS(WORD) \
    WORD("memory", TAKT_SEAL_MEMORY) WORD("seccomp", TAKT_SEAL_SECCOMP) \
    WORD("landlock", TAKT_SEAL_LANDLOCK) WORD("io_uring", TAKT_SEAL_IO_URING)
#define TAKT_SEAL_PROFILE_WORDS(WORD) \
    WORD("strict", TAKT_SEAL_STRICT) WORD("loose", TAKT_SEAL_LOOSE)

#define TAKT_SETTINGS(GROUP, ROW) \
GROUP("Night", NIGHT_COMMANDS) \
ROW("--out", "DIR", "TAKT_OUT_DIR", tune, folder, TEXT(), NULL, FREE, \
    "the folder of the versions, whose current/ is the one to serve") \
ROW("--max-seconds", "N", "TAKT_MAX_MS", tune, most_ms, SECONDS(), 0, FREE, \
    "end within this time, saved, for the next night to go on") \
ROW("--general", "FILE...", "TAKT_GENERAL", own, general, PATHS(), {0}, FREE, \
    "general conversations to mix in (default those that come with takt)") \
ROW("--guard", "FILE...", "TAKT_GUARD", own, guard, PATHS(), {0}, FREE, \
    "others, on which forgetting is measured (default those that come with takt)") \
ROW("--mix", "X", "TAKT_MIX", tune, general_share, REAL(0, 101), 0, FREE, \
    "general conversations for each of the site's; 0 for none (default the night's choice)") \
ROW("--replay", "X", "TAKT_REPLAY", tune, old_share, REAL(0, 101), 0, FREE, \
    "old examples for each new one (default the night's choice)") \
ROW("--hold-out", "X", "TAKT_HOLD_OUT", tune, held_out_share, REAL(0, 1), 0, FREE, \
    "the share of prompts that judge, and are never trained on (default 0.1)") \
ROW("--max-broken", "X", "TAKT_MAX_BROKEN", tune, broken_share, REAL(0, 2), 0, FREE, \
    "the share of the logs' lines that may be broken, and are then skipped (default 0.1)") \
ROW("--keep-versions", "N", "TAKT_KEEP_VERSIONS", tune, version_count, COUNT(1, UINT32_MAX), 0, \
    FREE, "keep so many, the served one among them (default 3)") \
ROW("--no-yield", NULL, "TAKT_NO_YIELD", tune, keeps_priority, SWITCH(), 0, FREE, \
    "do not leave the CPU and the disk to other programs first") \
ROW("--roll-back", NULL, NULL, own, rolls_back, SWITCH(), 0, FREE, \
    "train nothing, and serve the version that the present one was trained from") \
ROW("--roll-back-to", "N", NULL, own, roll_back_to, COUNT(0, UINT64_MAX), 0, FREE, \
    "or version N; 0 for none") \
\
GROUP("Model", TRAINING_COMMANDS) \
ROW("--model", "PATH", "TAKT_MODEL_DIR", start, model_folder, TEXT(), NULL, FREE, \
    "a Hugging Face folder or a GGUF file to start from") \
ROW("--layers", "N", "TAKT_LAYERS", shape, layers, COUNT(1, TAKT_MAX_LAYERS - 2), 0, FREE, \
    "or a fresh model of this many blocks") \
ROW("--hidden", "N", "TAKT_HIDDEN", shape, hidden, COUNT(1, UINT32_MAX), 0, FREE, "its width") \
ROW("--heads", "N", "TAKT_HEADS", shape, heads, COUNT(1, UINT32_MAX), 0, FREE, \
    "its attention heads") \
ROW("--kv-heads", "N", "TAKT_KV_HEADS", shape, kv_heads, COUNT(1, UINT32_MAX), 0, FREE, \
    "its key-value heads (default --heads)") \
ROW("--head-dim", "N", "TAKT_HEAD_DIM", shape, head_width, COUNT(1, UINT32_MAX), 0, FREE, \
    "a head's width (default hidden / heads)") \
ROW("--ffn", "N", "TAKT_FFN", shape, ffn, COUNT(1, UINT32_MAX), 0, FREE, \
    "the MLP's width (default 2.75 x hidden)") \
ROW("--vocab", "N", "TAKT_VOCAB", shape, vocab, COUNT(1, UINT32_MAX), 256, FREE, \
    "tokens in its vocabulary") \
ROW("--tied", NULL, "TAKT_TIED", shape, tied, SWITCH(), 0, FREE, \
    "its head shares the embedding's weights") \
ROW("--norm-eps", "X", "TAKT_NORM_EPS", shape, norm_epsilon, REAL(0, 3.4e38), 1e-5, FREE, \
    "RMSNorm's epsilon") \
ROW("--rope-theta", "X", "TAKT_ROPE_THETA", shape, rope_theta, REAL(0, 1e308), 10000, FREE, \
    "the base of rotary positions") \
ROW("--model-type", "NAME", "TAKT_MODEL_TYPE", shape, model_type, TEXT(), NULL, FREE, \
    "its family (default llama)") \
ROW("--sliding-window", "N", "TAKT_SLIDING_WINDOW", shape, sliding_window, COUNT(1, UINT32_MAX), \
    0, FREE, "the most tokens that it attends to") \
\
GROUP("Adapters", TRAINING_COMMANDS) \
ROW("--lora", "RANK", "TAKT_LORA", config, lora.rank, COUNT(1, TAKT_LORA_MAX_RANK), 0, SHARED, \
    "freeze the model, and train low-rank adapters") \
ROW("--lora-alpha", "X", "TAKT_LORA_ALPHA", config, lora.alpha, REAL(1e-30, 3.4e38), 0, SHARED, \
    "their update is scaled by X / rank (default 2 x rank)") \
ROW("--rslora", NULL, "TAKT_RSLORA", config, lora.is_rslora, SWITCH(), 0, SHARED, \
    "or by X / the root of the rank") \
ROW("--lora-targets", "LIST", "TAKT_LORA_TARGETS", config, lora.targets, TEXT(), NULL, SHARED, \
    "the linear maps that get one, as PEFT names them, such as q_proj,v_proj or lm_head " \
    "(default all-linear, which is all of the blocks')") \
GROUP("Adapters", MODEL_COMMANDS) \
ROW("--adapter", "DIR", "TAKT_ADAPTER_DIR", start, adapter_folder, TEXT(), NULL, FREE, \
    "start from this PEFT adapter, whose settings then hold") \
\
GROUP("Data and length", MODEL_COMMANDS) \
ROW("--data", "FILE...", "TAKT_DATA", own, data, PATHS(), {0}, FREE, \
    "conversations or documents as JSON or text, or token files (.npy, llm.c's or bare); " \
    "several are joined in order, and a pattern stands for its matches") \
ROW("--data-format", "NAME", "TAKT_DATA_FORMAT", files, format, CHOICE(TAKT_DATA_FORMAT_WORDS), \
    TAKT_FILE_FORMAT_AUTO, FREE, \
    "what a file without a header holds; text makes each byte a token, as auto does for a model " \
    "without a tokenizer") \
ROW("--learn", "TURNS", "TAKT_LEARN", examples, learn, CHOICE(TAKT_LEARN_WORDS), \
    TAKT_LEARN_ASSISTANT, FREE, "which turns of a conversation are learnt") \
ROW("--chat-template", "FILE", "TAKT_CHAT_TEMPLATE", examples, chat_template, TEXT(), NULL, FREE, \
    "a Jinja template for conversations (default the model's own)") \
ROW("--seq", "N", "TAKT_SEQ", config, sequence_length, COUNT(1, 16777216), 64, RECIPE, \
    "tokens in a sequence, or in a row of examples, which choose it if it is not given") \
ROW("--micro-batch", "N", "TAKT_MICRO_BATCH", config, microbatch_size, COUNT(1, 16777216), 2, \
    RECIPE, "sequences in a microbatch; examples choose it too") \
ROW("--microbatches", "N", "TAKT_MICROBATCHES", config, microbatch_count, COUNT(1, UINT32_MAX), 8, \
    RECIPE, "microbatches in a step or a batch, over all replicas; examples choose it too") \
GROUP("Data and length", TRAINING_COMMANDS) \
ROW("--shuffle", NULL, "TAKT_SHUFFLE", files, shuffle, SWITCH(), 0, FREE, \
    "permute token files and bytes anew in each epoch, as examples are by default") \
ROW("--no-shuffle", NULL, "TAKT_NO_SHUFFLE", files, keeps_order, SWITCH(), 0, FREE, \
    "keep the data's order, also where a checkpoint did not") \
ROW("--steps", "N", "TAKT_STEPS", config, last_step, COUNT(0, UINT64_MAX), UINT64_MAX, FREE, \
    "train until step N, counted from the start of training " \
    "(default 100, or one epoch of examples)") \
GROUP("Data and length", RUN_COMMANDS) \
ROW("--epochs", "N", "TAKT_EPOCHS", files, epochs, COUNT(1, 1000000), 0, FREE, \
    "or until the data has been passed over N times") \
ROW("--more-steps", "N", "TAKT_MORE_STEPS", config, more_steps, COUNT(1, UINT64_MAX), 0, FREE, \
    "or N steps from wherever this run resumes") \
ROW("--endless", NULL, "TAKT_ENDLESS", own, endless, SWITCH(), 0, FREE, \
    "or until SIGTERM or SIGINT") \
\
GROUP("Validation", RUN_COMMANDS) \
ROW("--eval-data", "FILE...", "TAKT_EVAL_DATA", own, eval_data, PATHS(), {0}, FREE, \
    "report the loss on these, read like --data but never shuffled, before the first step, " \
    "before each save and after the last step; the best checkpoint is kept") \
ROW("--eval-every", "N", "TAKT_EVAL_EVERY", config, evaluation_every_steps, COUNT(0, UINT64_MAX), \
    0, FREE, "and after every N steps") \
GROUP("Validation", RUN_COMMANDS | COMMAND_EVAL) \
ROW("--eval-batches", "N", "TAKT_EVAL_BATCHES", own, eval_batches, COUNT(1, UINT64_MAX), 0, FREE, \
    "only the first N batches of --microbatches x --micro-batch windows (default all)") \
\
GROUP("Recipe", TRAINING_COMMANDS) \
ROW("--lr", "X", "TAKT_LR", config, recipe.learning_rate, REAL(0, 3.4e38), TAKT_AUTO_RATE, RECIPE, \
    "the learning rate (default 0.001; 2e-05 with --model, and 0.0002 for adapters)") \
ROW("--min-lr", "X", "TAKT_MIN_LR", config, recipe.min_learning_rate, REAL(0, 3.4e38), 0, RECIPE, \
    "the rate from --decay-steps on; with --epochs, that is by default the last step") \
ROW("--warmup", "N", "TAKT_WARMUP", config, recipe.warmup_steps, COUNT(0, UINT64_MAX), \
    TAKT_AUTO_WARMUP, RECIPE, \
    "step s, from 1, uses the rate x min(1, s / N) (default 0, and 10 with --model or adapters " \
    "and no --lr)") \
ROW("--decay-steps", "N", "TAKT_DECAY_STEPS", config, recipe.decay_steps, COUNT(0, UINT64_MAX), 0, \
    RECIPE, "the rate then follows half a cosine down to --min-lr at step N; 0 for no decay") \
ROW("--beta1", "X", "TAKT_BETA1", config, recipe.beta1, REAL(0, 1), 0.9, RECIPE, \
    "AdamW's first beta") \
ROW("--beta2", "X", "TAKT_BETA2", config, recipe.beta2, REAL(0, 1), 0.95, RECIPE, \
    "AdamW's second beta") \
ROW("--eps", "X", "TAKT_EPS", config, recipe.epsilon, REAL(1e-30, 3.4e38), 1e-8, RECIPE, \
    "AdamW's epsilon") \
ROW("--weight-decay", "X", "TAKT_WEIGHT_DECAY", config, recipe.weight_decay, REAL(0, 3.4e38), 0.1, \
    RECIPE, "acts on matrices only") \
ROW("--clip", "X", "TAKT_CLIP", config, recipe.clip_norm, REAL(0, 3.4e38), 1, RECIPE, \
    "the largest gradient norm; 0 for no limit") \
ROW("--dropout", "P", "TAKT_DROPOUT", config, recipe.dropout, REAL(0, 0.9999998), 0, RECIPE, \
    "on the output of attention and MLP") \
ROW("--fixed-layers", "N", "TAKT_FIXED_LAYERS", config, fixed_layers, COUNT(0, UINT32_MAX), 0, \
    RECIPE_IF_SET, "leave the first N layers untrained; the embedding is the first") \
ROW("--seed", "N", "TAKT_SEED", config, recipe.seed, COUNT(0, UINT64_MAX), 0, RECIPE, \
    "for fresh weights, dropout and shuffling") \
ROW("--skip-nonfinite", "N", "TAKT_SKIP_NONFINITE", config, max_skipped_steps, \
    COUNT(0, UINT32_MAX), 0, SHARED_SAVED, \
    "skip up to N steps, over all of training, whose loss or norm is not finite") \
GROUP("Recipe", MODEL_COMMANDS) \
ROW("--dtype", "TYPE", "TAKT_DTYPE", config, dtype, CHOICE(TAKT_DTYPE_WORDS), TAKT_DTYPE_FP32, \
    RECIPE, "of products; sums and weights stay fp32") \
\
GROUP("Layout", MODEL_COMMANDS | COMMAND_GRID) \
ROW("--dp", "N", "TAKT_DP", config, dp, COUNT(1, TAKT_MAX_RANKS), 1, SHARED, \
    "replicas, which share out the microbatches") \
ROW("--pp", "N", "TAKT_PP", config, pp, COUNT(1, TAKT_MAX_RANKS), 1, SHARED, \
    "pipeline ranks, each a process") \
ROW("--sp", "N", "TAKT_SP", config, sp, COUNT(1, TAKT_MAX_RANKS), 1, SHARED, \
    "ranks that split each sequence") \
ROW("--tp", "N", "TAKT_TP", config, tp, COUNT(1, TAKT_MAX_RANKS), 1, SHARED, \
    "ranks that split each layer") \
ROW("--sp-ranks", "N", "TAKT_SP_RANKS", config, sp_ranks, COUNT(1, TAKT_MAX_RANKS), 0, SHARED, \
    "only the first N ranks form sequence groups (default all)") \
ROW("--sync-input", "N", "TAKT_SYNC_INPUT", config, sync_input, COUNT(1, TAKT_MAX_RANKS), 0, \
    SHARED, "N consecutive ranks get their batch from the first (default pp x sp x tp)") \
GROUP("Layout", COMMAND_GRID | COMMAND_PLAN) \
ROW("--ranks-per-machine", "N", NULL, config, ranks_per_machine, COUNT(1, TAKT_MAX_RANKS), 0, \
    FREE, "consecutive ranks on a machine (default 8 in a grid, all in a plan)") \
GROUP("Layout", MODEL_COMMANDS) \
ROW("--chunks", "N", "TAKT_CHUNKS", config, chunks, COUNT(1, UINT32_MAX), 0, FREE, \
    "stages on each rank (default the schedule's)") \
ROW("--threads", "N", "TAKT_THREADS", config, threads, COUNT(1, TAKT_MAX_THREADS), 1, FREE, \
    "compute threads on each rank (default usable cores / ranks, and 1 in a header)") \
ROW("--cores", "LISTS", NULL, own, cores, TEXT(), NULL, FREE, \
    "the cores of each rank of a machine, as in 0-3:4-7, or auto for equal shares") \
ROW("--schedule", "NAME|FILE", "TAKT_SCHEDULE", config, schedule, TEXT(), NULL, FREE, \
    "gpipe, 1f1b, eager-1f1b, interleaved, zb-h1, zb-v, v-half, v-min, dualpipe-v, auto, or a " \
    "file in PyTorch's CSV, whose name has a dot or a slash (default auto)") \
ROW("--costs", "FILE", "TAKT_COSTS_JSON", config, costs_json, TEXT(), NULL, FREE, \
    "plan by what 'takt profile' measured (default operation counts)") \
\
GROUP("Memory", MODEL_COMMANDS) \
ROW("--memory", "SIZE", "TAKT_MEMORY_BYTES", config, memory_limit_bytes, SIZE(), 0, SHARED, \
    "the most that one rank's arena may take; takt chooses what other settings leave open") \
ROW("--total-memory", "SIZE", "TAKT_TOTAL_MEMORY_BYTES", config, total_memory_bytes, SIZE(), 0, \
    FREE, "the most that all of takt's processes on a machine hold together, planning and " \
    "loading included (default what is available)") \
ROW("--host-memory", "SIZE", "TAKT_HOST_MEMORY_BYTES", config, host_memory_limit_bytes, SIZE(), 0, \
    FREE, "with a GPU, --memory limits the block on it and this the arena; what swaps and finds " \
    "no room there goes to --swap-dir") \
GROUP("Memory", TRAINING_COMMANDS) \
ROW("--recompute", "MODE", "TAKT_RECOMPUTE", config, recompute, CHOICE(TAKT_RECOMPUTE_WORDS), \
    TAKT_RECOMPUTE_AUTO, FREE, "when dropped activations are rebuilt") \
GROUP("Memory", MODEL_COMMANDS) \
ROW("--weight-copies", "MODE", "TAKT_WEIGHT_COPIES", config, weight_copies, \
    CHOICE(TAKT_WEIGHT_COPIES_WORDS), TAKT_WEIGHT_COPIES_AUTO, FREE, \
    "whether int16 quantises weights once a step; auto does where memory allows") \
ROW("--swap", "LIST", "TAKT_SWAP", config, swap, LIST(TAKT_SWAP_WORDS), TAKT_SWAP_AUTO, FREE, \
    "what to keep on disk") \
ROW("--swap-dir", "DIR", "TAKT_SWAP_DIR", config, swap_folders, TEXTS(TAKT_SWAP_FOLDERS), {0}, \
    FREE, "where; give up to 8 to stripe over drives; {rank} and {local_rank} stand for those " \
    "numbers") \
ROW("--swap-device", "PATH", "TAKT_SWAP_DEVICE", config, swap_device, TEXT(), NULL, SHARED, \
    "or a blank raw partition, which the ranks of a machine share and overwrite") \
\
GROUP("Checkpoints", RUN_COMMANDS) \
ROW("--checkpoint-dir", "DIR", "TAKT_CHECKPOINT_DIR", config, checkpoint_folder, TEXT(), NULL, \
    FREE, "save here after the last step, and on SIGTERM or SIGINT (default a new takt-runs/N)") \
ROW("--no-save", NULL, "TAKT_NO_SAVE", own, no_save, SWITCH(), 0, FREE, "or keep nothing") \
ROW("--checkpoint-every", "N", "TAKT_CHECKPOINT_EVERY", config, checkpoint_every_steps, \
    COUNT(0, UINT64_MAX), 0, SHARED_SAVED, "also save every N steps, while training goes on") \
ROW("--checkpoint-seconds", "N", "TAKT_CHECKPOINT_SECONDS", config, checkpoint_every_seconds, \
    COUNT(0, UINT32_MAX), 600, SAVED, "and every N seconds; 0 for never") \
ROW("--checkpoint-keep", "N", "TAKT_CHECKPOINT_KEEP", config, checkpoint_keep, \
    COUNT(1, UINT32_MAX), 2, SAVED, "keep the newest N, and the best") \
ROW("--resume", NULL, NULL, start, resume, SWITCH(), 0, FREE, \
    "go on from the newest whole checkpoint, if there is one, with its settings as the defaults") \
ROW("--resume-step", "N", NULL, start, resume_step, COUNT(1, UINT64_MAX), 0, FREE, \
    "go on from that of step N") \
ROW("--allow-change", "LIST", "TAKT_ALLOW_CHANGE", start, changes, LIST(TAKT_CHANGE_WORDS), 0, \
    FREE, "what may differ from the checkpoint") \
\
GROUP("Machine", MODEL_COMMANDS) \
ROW("--timeout", "SECONDS", "TAKT_TIMEOUT_MS", config, timeout_ms, SECONDS(), 60000, FREE, \
    "how long a rank waits for a silent peer or disk") \
ROW("--seal", NULL, NULL, own, seal, SWITCH(), 0, FREE, \
    "after init, lock memory and give up new memory, processes, sockets and files") \
ROW("--seal-without", "LIST", "TAKT_SEAL_WITHOUT", sealing, left_out, LIST(TAKT_SEAL_PART_WORDS), \
    0, FREE, "seal, but leave these parts out") \
ROW("--seal-profile", "NAME", "TAKT_SEAL_PROFILE", sealing, profile, \
    CHOICE(TAKT_SEAL_PROFILE_WORDS), 0, FREE, \
    "seal by this profile; GPUs and MPI need loose (default strict)") \
ROW("--require", "LIST", "TAKT_REQUIRE", config, require, LIST(TAKT_REQUIRE_WORDS), 0, FREE, \
    "fail at init rather than go on without") \
ROW("--isa", "NAME", "TAKT_ISA", config, isa, TEXT(), NULL, FREE, \
    "amx, avx512bf16, avx512vnni, avx512, avxvnni, avx2, neon or portable (default the best here)") \
ROW("--device", "N", "TAKT_DEVICE", own, device, COUNT(0, UINT32_MAX), 0, FREE, \
    "the GPU of a machine's first rank; the others take the next ones") \
ROW("--rendezvous", "HOST:PORT|FILE", NULL, own, rendezvous, TEXT(), NULL, FREE, \
    "where ranks with GPUs on several machines meet (default MASTER_ADDR, at the port after " \
    "MASTER_PORT)") \
ROW("--disk-engine", "NAME", "TAKT_DISK_ENGINE", config, disk_engine, TEXT(), NULL, FREE, \
    "io_uring, io_uring-unregistered, libaio or pwrite (default the first that works)") \
\
GROUP("Output", ALL_COMMANDS) \
ROW("--json", NULL, "TAKT_JSON", own, json, SWITCH(), 0, FREE, \
    "JSON, and nothing else, on standard output") \
ROW("--quiet", NULL, "TAKT_QUIET", own, quiet, SWITCH(), 0, FREE, \
    "only notices and errors on standard error") \
GROUP("Output", RUN_COMMANDS) \
ROW("--print-every", "N", "TAKT_PRINT_EVERY", own, print_every_steps, COUNT(1, UINT64_MAX), 0, \
    FREE, "without --json, keep a line for every N steps") \
ROW("--tensorboard", "DIR", "TAKT_TENSORBOARD_DIR", config, tensorboard_folder, TEXT(), NULL, \
    FREE, "write the loss, the rate and the speed there, as event files for TensorBoard") \
ROW("--trace", "FILE", NULL, own, trace, TEXT(), NULL, FREE, \
    "record the real timeline, for ui.perfetto.dev; it replaces only an earlier trace that no " \
    "run is writing") \
ROW("--trace-steps", "N", NULL, own, trace_steps, COUNT(1, UINT64_MAX), 100, FREE, \
    "of this run's first N steps")

/* For those that expand the table. TAKT_PATH_ gives a field as in a struct of all the owners. */
#define TAKT_NO_GROUP(title, commands)
#define TAKT_PATH_config(field) config.field
#define TAKT_PATH_start(field) start.field
#define TAKT_PATH_shape(field) shape.field
#define TAKT_PATH_files(field) files.field
#define TAKT_PATH_examples(field) examples.field
#define TAKT_PATH_sealing(field) sealing.field
#define TAKT_PATH_tune(field) tune.field
#define TAKT_PATH_own(field) field
#define TAKT_IF_CONFIG_config(...) __VA_ARGS__
#define TAKT_IF_CONFIG_start(...)
#define TAKT_IF_CONFIG_shape(...)
#define TAKT_IF_CONFIG_files(...)
#define TAKT_IF_CONFIG_examples(...)
#define TAKT_IF_CONFIG_sealing(...)
#define TAKT_IF_CONFIG_tune(...)
#define TAKT_IF_CONFIG_own(...)
/* clang-format on */

#endif
