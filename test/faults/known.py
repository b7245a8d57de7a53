"""Faults that other trainers have had. Each names the test that guards takt against it, and an edit
that would give takt the same fault, which plant.py makes in order to see that test fail."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Fault:
    story: str
    suite: str  # under test/
    test: str  # a part of its name
    source: str
    sound: str  # stands in the source exactly once
    faulty: str


SCHEDULES = [
    Fault(
        "1F1B cannot finish with fewer microbatches than stages",
        "runtime/simulation_test.c",
        "seven_layers_on_four_stages_end_with_any_few_microbatches",
        "sched/patterns.c",
        "turn < out->schedule->microbatch_count + lead + lag;",
        "turn < out->schedule->microbatch_count + takt_min32(lead, out->schedule->microbatch_count) + lag;",
    ),
    Fault(
        "activations and gradients are mixed up where the next and the previous rank are one",
        "runtime/simulation_test.c",
        "where_next_and_previous_are_one_peer",
        "sched/timetable.c",
        "timetable->transfers[--start[destination_of(schedule, action)]] = ordered[i];",
        "takt_keyed *at = &timetable->transfers[--start[destination_of(schedule, action)]]; *at = ordered[i];"
        "const takt_action *next = i + 1 < count ? &schedule->actions[at[1].index] : action;"
        "if (next->rank == action->rank && next->kind != action->kind) {"
        "    at[0].index = at[1].index; at[1].index = ordered[i].index; }",
    ),
    Fault(
        "a peer that stops without a transport error is waited for without end",
        "runtime/daemon_test.c",
        "a_rank_that_stops_in_the_middle_of_a_step",
        "board/host/world.c",
        "peer->silent_ns = silent ? peer->silent_ns + gap_ns : 0;",
        "peer->silent_ns = 0;",
    ),
    Fault(
        "layers that are left over from an even split get no stage",
        "runtime/simulation_test.c",
        "seven_layers_on_four_stages_end_with_any_few_microbatches",
        "runtime/strategy_split.c",
        "start[self->stage_count] = layer_count;",
        "start[self->stage_count] = layer_count - layer_count % self->stage_count;",
    ),
    Fault(
        "an entry that is left in a recompute queue goes unnoticed",
        "runtime/model_test.c",
        "a_recompute_queue_that_does_not_balance",
        "runtime/executor.c",
        "finished ? check_queues(executor, error) : TAKT_PENDING",
        "finished ? TAKT_OK : TAKT_PENDING",
    ),
    Fault(
        "a job's second dependency overwrites its first",
        "sched/plan_test.c",
        "derived_events_order_every_two_jobs_that_conflict",
        "sched/hazards.c",
        "needed[lane] = takt_max32(needed[lane], marks[WRITE][lane]);",
        "needed[lane] = marks[WRITE][lane] ? marks[WRITE][lane] : needed[lane];",
    ),
    Fault(
        "the check of a plan's dependencies always passes",
        "sched/plan_test.c",
        "a_dropped_or_early_event_is_caught",
        "sched/plan_verify.c",
        "if (needed[lane] > known[job->lane][lane]) {",
        "if (false) {",
    ),
]

ARITHMETIC = [
    Fault(
        "each stage clips by its own gradient norm",
        "runtime/model_test.c",
        "stages_with_norms_3_and_4_both_clip_by_5",
        "sched/lower_state.c",
        "lower_share(lowering, TAKT_JOB_SHARE_SUMS, sums, bytes);",
        "",
    ),
    Fault(
        "a weight that stages share counts twice in the norm",
        "runtime/model_test.c",
        "a_weight_that_stages_or_tensor_ranks_share_counts_once",
        "sched/lower_state.c",
        "if (owns(lowering, index) && has_early_norm(lowering, index)) {",
        "if (has_early_norm(lowering, index)) {",
    ),
    Fault(
        "a weight that tensor ranks all hold counts once for each in the norm",
        "runtime/model_test.c",
        "a_weight_that_stages_or_tensor_ranks_share_counts_once",
        "runtime/executor_translate.c",
        "return program->has_copies && !program->weights[job->subject].split",
        "return false",
    ),
    Fault(
        "the end of a vocabulary that tp does not divide is lost",
        "e2e/parallel_test.py",
        "a_vocabulary_that_tp_does_not_divide",
        "runtime/llama/vocabulary.c",
        "uint32_t extra = shape->vocab % b->tp;",
        "uint32_t extra = 0;",
    ),
    Fault(
        "a sequence that sp does not divide is accepted",
        "e2e/parallel_test.py",
        "sizes_that_an_axis_does_not_divide_are_refused",
        "runtime/llama/llama.c",
        '{"--sp", "--seq", layout->sp, info->length},',
        "",
    ),
    Fault(
        "key-value heads that tp does not divide are accepted",
        "e2e/pitfalls_test.py",
        "two_kv_heads_under_eight",
        "runtime/llama/llama.c",
        '{"--tp", "--kv-heads", layout->tp, shape->kv_heads},',
        "",
    ),
    Fault(
        "an input group names ranks that do not exist",
        "runtime/layout_test.c",
        "sizes_that_do_not_divide_are_refused",
        "runtime/layout.c",
        "if (ranks % full.sync_input != 0) {",
        "if (false) {",
    ),
    Fault(
        "recompute draws a new dropout mask",
        "runtime/simulation_test.c",
        "recompute_draws_the_dropout_mask_of_the_first_pass",
        "runtime/executor_translate.c",
        ".step = executor->step,",
        ".step = executor->step + !!(job->flags & TAKT_JOB_REBUILDS),",
    ),
]

CHECKPOINTS = [
    Fault(
        "the learning rate starts over after a resume",
        "runtime/daemon_test.c",
        "the_learning_rate_after_a_resume",
        "runtime/task_step.c",
        "takt_executor_begin(&runtime->executor, position->steps + 1,",
        "takt_executor_begin(&runtime->executor, position->steps + 1 - runtime->resumed_step,",
    ),
    Fault(
        "the data starts over after a resume",
        "e2e/checkpoint_test.py",
        "shuffle_warmup_and_decay_resume_exactly",
        "runtime/task_load.c",
        "memcpy(position->cursor, info->cursor, info->cursor_bytes);",
        "",
    ),
    Fault(
        "a checkpoint holds rounded weights in place of the master weights",
        "e2e/bf16_test.py",
        "a_resume_has_the_master_weights",
        "runtime/keeper_state.c",
        "takt_gauge_add(&keeper->stored, 1);",
        "takt_gauge_add(&keeper->stored, 1);"
        "for (uint64_t i = 0; t->plane == TAKT_PLANE_WEIGHT && i < t->count; i++) {"
        "    ((uint32_t *)keeper->tile)[i] &= 0xffff0000; }",
    ),
    Fault(
        "a resume picks a checkpoint that some rank never finished",
        "e2e/pitfalls_test.py",
        "a_rank_that_is_killed_while_it_saves",
        "runtime/keeper_resume.c",
        ".kinds = TAKT_STEP_COMMITTED}",
        ".kinds = TAKT_STEP_COMMITTED | TAKT_STEP_LEFTOVER}",
    ),
    Fault(
        "a cut or changed shard is loaded",
        "e2e/checkpoint_test.py",
        "a_damaged_checkpoint_is_named_and_the_one_before_it_is_used",
        "runtime/keeper_resume.c",
        "status = takt_source_verify(keeper->source, keeper->rank, keeper->rank_count, error);",
        "",
    ),
    Fault(
        "a background save writes values that changed after it began",
        "runtime/durability_test.c",
        "a_save_to_a_slow_disk_holds_exactly_its_step",
        "runtime/keeper_state.c",
        "takt_gauge_add(&keeper->stored, 1);",
        "takt_gauge_add(&keeper->stored, tile_count(keeper));",
    ),
    Fault(
        "a rank whose disk fills during a save tells no other",
        "runtime/durability_test.c",
        "a_disk_with_room_for_one_shard",
        "runtime/keeper_state.c",
        "takt_shard_abandon(keeper->shard);",
        "return TAKT_OK;",
    ),
    Fault(
        "a save is reported before it is durable",
        "io/power_cut_test.c",
        "a_power_cut_at_any_operation",
        "io/disk_file.c",
        "result = result < 0 ? result : takt_fs_sync(filesystem, file->handle);",
        "",
    ),
]

DISKS = [
    Fault(
        "the swap files of killed runs pile up",
        "io/swap_test.c",
        "jobs_share_a_folder_and_killed_ones_leave_nothing",
        "io/filesystem.c",
        "return create_unnamed(path, direct);",
        'char name[TAKT_PATH_BYTES]; snprintf(name, sizeof name, "%s/%d-%p", path, getpid(), (void *)path);'
        "return open_path(name, O_RDWR | O_CREAT | direct);",
    ),
    Fault(
        "a tensor that is larger than a swap buffer trips an assertion",
        "io/swap_test.c",
        "unaligned_tails_and_tensors_larger_than_a_buffer",
        "io/swap.c",
        "takt_checksum_start(&checksum);",
        "takt_checksum_start(&checksum); assert(record->bytes <= swap->disk.buffer_bytes);",
    ),
    Fault(
        "the unaligned tail of a direct write is lost",
        "io/swap_test.c",
        "unaligned_tails_and_tensors_larger_than_a_buffer",
        "io/swap.c",
        "memset(memory + count, 0, extent - count);",
        "memset(memory + count / 4096 * 4096, 0, extent - count / 4096 * 4096);",
    ),
    Fault(
        "a write that failed shows only when it is read",
        "io/swap_test.c",
        "a_failed_write_is_reported_by_the_next_call",
        "io/disk_transfer.c",
        "file->write_failure = failure;",
        "",
    ),
    Fault(
        "a write that stops short is taken for whole",
        "io/swap_test.c",
        "a_tensor_past_4_gib_survives_calls_that_stop_short",
        "io/disk_transfer.c",
        "if (moved == transfer->bytes ||",
        "if (moved == transfer->bytes || writes ||",
    ),
    Fault(
        "swapped bytes come back changed without notice",
        "io/swap_test.c",
        "any_flipped_bit_is_found",
        "io/swap_read.c",
        "takt_checksum_value(&state->checksum) != record->checksum",
        "false",
    ),
    Fault(
        "running out of buffers waits for all writes, not the first to end",
        "io/swap_test.c",
        "a_buffer_is_reused_as_soon_as_its_own_write_ends",
        "io/swap.c",
        "status = takt_disk_take(disk, &swap->buffer, error);",
        "if (!takt_disk_try_take(disk, &swap->buffer)) {"
        "    takt_disk_drain(disk, at.file); status = takt_disk_take(disk, &swap->buffer, error); }",
    ),
    Fault(
        'pinning fails with only "invalid argument"',
        "io/disk_test.c",
        "too_little_lockable_memory",
        "io/disk.c",
        "explain_unpinned(disk, refusal, error);",
        'takt_error_set(error, TAKT_SYSTEM, "invalid argument");',
    ),
]

FAULTS = SCHEDULES + ARITHMETIC + CHECKPOINTS + DISKS
