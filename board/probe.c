#include <errno.h>
#include <poll.h>
#include <string.h>
#include <sys/eventfd.h>
#include <unistd.h>

#include "board/board.h"
#include "board/kernel.h"
#include "takt_config.h"
#include "takt_probe.h"

enum {
    NAP_MS = 50,
    GRACE_MS = 1000 /* so that the board, which can say more, gives up first */
};

struct takt_probe {
    takt_board *board;
    unsigned char *mirror;
    uint64_t numbers_offset;   /* in the block, after the caller's bytes */
    takt_step_numbers numbers; /* on their way there */
    takt_board_settings settings;
    takt_board_group world;
    uint32_t members[2];
    uint64_t submitted[TAKT_BOARD_LANES];
};

bool takt_probe_describe(const takt_kernel *kernel, takt_kernel_facts *facts)
{
    takt_kernel_descriptor made = takt_kernel_describe(kernel);
    *facts = (takt_kernel_facts){takt_kernel_name(kernel), .flops = made.flops,
                                 .traffic_bytes = made.traffic_bytes,
                                 .follows_dtype = made.arithmetic >= TAKT_ARITHMETIC_PRODUCT};
    memcpy(facts->uses, made.uses, sizeof made.uses);
    return !made.impossible;
}

uint64_t takt_probe_workspace_bytes(const takt_kernel *kernel, uint32_t threads)
{
    return takt_board_workspace_bytes(kernel, threads);
}

/* Null from a measuring arena. */
static takt_probe *reserve(takt_arena *arena, const takt_probe_settings *settings)
{
    uint64_t numbers_offset = takt_round_up(settings->block_bytes, sizeof(uint64_t));
    takt_board_needs needs = {.block_bytes = numbers_offset + sizeof(takt_step_numbers),
                              .workspace_bytes = settings->workspace_bytes,
                              .threads = settings->threads,
                              .rank_count = settings->pair_memory ? 2 : 1};
    takt_probe *probe = takt_arena_array(arena, TAKT_PURPOSE_RUNTIME, 1, sizeof *probe);
    takt_board *board = takt_board_reserve(arena, &needs);
    void *mirror =
        takt_arena_take(arena, TAKT_PURPOSE_INPUT, settings->block_bytes, TAKT_ARENA_ALIGNMENT);
    if (probe) {
        *probe = (takt_probe){.board = board,
                              .mirror = mirror,
                              .numbers_offset = numbers_offset,
                              .world = {probe->members, needs.rank_count, settings->side},
                              .members = {0, 1}};
    }
    return probe;
}

size_t takt_probe_bytes(const takt_probe_settings *settings)
{
    takt_arena arena = takt_arena_measuring();
    (void)reserve(&arena, settings);
    return arena.used;
}

size_t takt_probe_pair_bytes(void)
{
    return takt_board_world_bytes(2);
}

takt_status takt_probe_open(takt_probe **probe, const takt_probe_settings *settings, void *memory,
                            takt_error *error)
{
    takt_arena arena = takt_arena_over(memory, takt_probe_bytes(settings));
    takt_probe *made = reserve(&arena, settings);
    assert(made && settings->side < made->world.size);
    made->settings = (takt_board_settings){
        .rank = settings->side,
        .rank_count = made->world.size,
        .world_descriptor = -1,
        .world_memory = settings->pair_memory,
        .wake_descriptor = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK),
        .timeout_ms = settings->timeout_ms,
        .isa = settings->isa,
        .dtype = settings->dtype,
        .groups = &made->world,
        .group_count = 1,
        .arena = memory,
        .arena_bytes = arena.used,
        .device = settings->device,
    };
    takt_status status = TAKT_SYSTEM;
    if (made->settings.wake_descriptor >= 0) {
        status = takt_board_open(made->board, &made->settings, error);
    } else {
        takt_error_set(error, status, "cannot open a descriptor: %s; raise the limit (ulimit -n)",
                       takt_words_errno(errno).text);
    }
    *probe = status == TAKT_OK ? made : NULL;
    if (status != TAKT_OK) {
        takt_board_announce(made->board, &made->settings, error);
        (void)takt_probe_close(made);
    }
    return status;
}

unsigned char *takt_probe_mirror(const takt_probe *probe)
{
    return probe->mirror;
}

const char *takt_probe_isa(const takt_probe *probe)
{
    return takt_board_isa(probe->board);
}

static takt_status perform(takt_probe *probe, takt_board_lane lane, const takt_board_job *job,
                           uint32_t times, takt_error *error)
{
    assert(times <= TAKT_LANE_DEPTH);
    for (uint32_t i = 0; i < times; i++) {
        takt_board_submit(probe->board, lane, job);
    }
    probe->submitted[lane] += times;
    takt_board_alarm(probe->board, lane, probe->submitted[lane]);
    struct pollfd wake = {.fd = probe->settings.wake_descriptor, .events = POLLIN};
    takt_status status = TAKT_OK;
    bool own = true;
    /* Naps are counted, so that time spent suspended is not. */
    for (uint64_t napped_ms = 0;
         status == TAKT_OK && takt_board_ended(probe->board, lane) < probe->submitted[lane];) {
        eventfd_t rings = 0;
        napped_ms += poll(&wake, 1, NAP_MS) == 0 ? NAP_MS : 0;
        (void)eventfd_read(wake.fd, &rings);
        status = takt_board_poll(probe->board, lane == TAKT_BOARD_LINK, &own, error);
        if (status == TAKT_OK && napped_ms > (uint64_t)probe->settings.timeout_ms + GRACE_MS) {
            own = true;
            status = takt_fail(error, TAKT_TIMEOUT, "a %s did not end within --timeout",
                               lane == TAKT_BOARD_COMPUTE ? "kernel" : "transfer");
        }
    }
    if (status != TAKT_OK && own) {
        takt_board_announce(probe->board, &probe->settings, error);
    }
    return status;
}

takt_status takt_probe_move(takt_probe *probe, takt_probe_way way, uint64_t offset, uint64_t bytes,
                            uint32_t times, takt_error *error)
{
    static const takt_board_job_kind kinds[] = {TAKT_BOARD_UPLOAD, TAKT_BOARD_DOWNLOAD,
                                                TAKT_BOARD_SEND, TAKT_BOARD_RECEIVE};
    unsigned char *block = takt_board_block(probe->board);
    takt_board_job job = {
        .kind = kinds[way],
        .target = (way == TAKT_PROBE_DOWNLOAD ? probe->mirror : block) + offset,
        .source = (way == TAKT_PROBE_UPLOAD ? probe->mirror : block) + offset,
        .bytes = bytes,
        .peer = 1 - probe->settings.rank,
    };
    return perform(probe, way < TAKT_PROBE_SEND ? TAKT_BOARD_COPY : TAKT_BOARD_LINK, &job, times,
                   error);
}

takt_status takt_probe_run(takt_probe *probe, const takt_kernel *kernel,
                           const takt_kernel_call *call, uint32_t times, takt_error *error)
{
    unsigned char *block = takt_board_block(probe->board);
    takt_board_job upload = {.kind = TAKT_BOARD_UPLOAD,
                             .target = block + probe->numbers_offset,
                             .source = &probe->numbers,
                             .bytes = sizeof probe->numbers};
    takt_board_job job = {.kind = TAKT_BOARD_KERNEL,
                          .kernel = *kernel,
                          .call = takt_board_call_of(call, &probe->numbers)};
    job.call.numbers = upload.target;
    for (unsigned i = 0; i < TAKT_KERNEL_OPERANDS; i++) {
        if (call->operands[i]) {
            job.call.operands[i] = block + ((unsigned char *)call->operands[i] - probe->mirror);
        }
    }
    takt_status status = perform(probe, TAKT_BOARD_COPY, &upload, 1, error);
    job.after[TAKT_BOARD_COPY] = probe->submitted[TAKT_BOARD_COPY];
    return status == TAKT_OK ? perform(probe, TAKT_BOARD_COMPUTE, &job, times, error) : status;
}

bool takt_probe_close(takt_probe *probe)
{
    bool closed = !probe || takt_board_close(probe->board);
    if (probe && closed && probe->settings.wake_descriptor >= 0) {
        (void)close(probe->settings.wake_descriptor);
    }
    return closed;
}
