#include "board/host/kernels/team.h"

#include <stdalign.h>

typedef struct takt_team_state {
    /* The round's count of items in the high half, and the next item in the low half. A worker
     * that draws a valid item keeps the round from ending, and so may read `task` and `context`. */
    _Atomic uint64_t tickets;
    takt_team_task *task;
    const void *context;
    atomic_bool closing;
    takt_bell begun;
    alignas(TAKT_CACHE_LINE) _Atomic uint32_t unfinished;
    takt_bell finished;
} takt_team_state;

typedef struct takt_team_helper {
    takt_thread thread;
    takt_team_state *state;
    uint32_t worker;
} takt_team_helper;

static void take_items(takt_team_state *state, uint32_t worker)
{
    uint64_t ticket = atomic_load(&state->tickets);
    while ((uint32_t)ticket < ticket >> 32) {
        if (!atomic_compare_exchange_weak(&state->tickets, &ticket, ticket + 1)) {
            continue;
        }
        state->task(state->context, (uint32_t)ticket, worker);
        if (atomic_fetch_sub(&state->unfinished, 1) == 1) {
            takt_bell_ring(&state->finished);
        }
        ticket = atomic_load(&state->tickets);
    }
}

static void help(void *context)
{
    const takt_team_helper *helper = context;
    takt_team_state *state = helper->state;
    uint32_t heard = takt_bell_listen(&state->begun);
    while (!atomic_load(&state->closing)) {
        takt_thread_serve(&helper->thread, &state->begun);
        take_items(state, helper->worker);
        takt_bell_wait_awake(&state->begun, heard);
        heard = takt_bell_listen(&state->begun);
    }
}

void takt_team_reserve(takt_team *team, takt_arena *arena, uint32_t threads)
{
    *team = (takt_team){.threads = threads};
    if (threads == 1) {
        return;
    }
    team->state = takt_arena_array(arena, TAKT_PURPOSE_RUNTIME, 1, sizeof *team->state);
    team->helpers =
        takt_arena_array(arena, TAKT_PURPOSE_RUNTIME, threads - 1, sizeof *team->helpers);
    for (uint32_t i = 0; i < threads - 1; i++) {
        takt_team_helper helper = {.state = team->state, .worker = i + 1};
        takt_thread_reserve(&helper.thread, arena);
        if (team->helpers) {
            team->helpers[i] = helper;
        }
    }
}

takt_status takt_team_open(takt_team *team, takt_error *error)
{
    team->open = true;
    for (uint32_t i = 0; i + 1 < team->threads; i++) {
        takt_team_helper *helper = &team->helpers[i];
        takt_status status = takt_thread_start(&helper->thread, help, helper, true, error);
        if (status != TAKT_OK) {
            takt_team_close(team);
            return status;
        }
    }
    return TAKT_OK;
}

void takt_team_run(const takt_team *team, takt_team_task *task, const void *context, uint32_t count)
{
    takt_team_state *state = team->state;
    if (team->threads == 1 || count <= 1) {
        for (uint32_t item = 0; item < count; item++) {
            task(context, item, 0);
        }
        return;
    }
    state->task = task;
    state->context = context;
    atomic_store(&state->unfinished, count);
    atomic_store(&state->tickets, (uint64_t)count << 32);
    takt_bell_ring(&state->begun);
    take_items(state, 0);
    uint32_t heard = takt_bell_listen(&state->finished);
    while (atomic_load(&state->unfinished) > 0) {
        takt_bell_wait_awake(&state->finished, heard);
        heard = takt_bell_listen(&state->finished);
    }
}

void takt_team_close(takt_team *team)
{
    if (team->open && team->threads > 1) {
        atomic_store(&team->state->closing, true);
        takt_bell_ring(&team->state->begun);
        for (uint32_t i = 0; i < team->threads - 1; i++) {
            takt_thread_join(&team->helpers[i].thread);
        }
        atomic_store(&team->state->closing, false);
    }
    team->open = false;
}
