#include "board/host/world.h"

#include <errno.h>
#include <inttypes.h>
#include <sys/mman.h>
#include <sys/stat.h>

uint64_t takt_link_world_bytes(uint32_t rank_count)
{
    return rank_count > 1 ? sizeof(takt_world) + (uint64_t)rank_count * sizeof(takt_outbox) : 0;
}

void takt_link_reserve(takt_link *link, takt_arena *arena, uint32_t rank_count)
{
    *link = (takt_link){
        .peers = takt_arena_array(arena, TAKT_PURPOSE_RUNTIME, rank_count, sizeof(takt_link_peer)),
        .rank_count = rank_count,
    };
}

static takt_status map_world(takt_world **world, const takt_board_settings *settings,
                             takt_error *error)
{
    if (settings->world_memory) {
        *world = settings->world_memory;
        return TAKT_OK;
    }
    uint64_t bytes = takt_link_world_bytes(settings->rank_count);
    struct stat facts;
    if (fstat(settings->world_descriptor, &facts) != 0 || (uint64_t)facts.st_size < bytes) {
        return takt_fail(error, TAKT_INVALID,
                         "%u ranks share a file of %" PRIu64
                         " bytes, and world_descriptor is none; give every rank the same layout "
                         "and a file of takt_world_bytes",
                         settings->rank_count, bytes);
    }
    void *memory =
        mmap(NULL, bytes, PROT_READ | PROT_WRITE, MAP_SHARED, settings->world_descriptor, 0);
    if (memory == MAP_FAILED) {
        return takt_fail(error, TAKT_SYSTEM,
                         "cannot map the %s that ranks share: %s; use fewer ranks",
                         takt_words_bytes(bytes).text, takt_words_errno(errno).text);
    }
    *world = memory;
    return TAKT_OK;
}

static takt_status join_network(takt_link *link, struct takt_network *network, takt_error *error)
{
    if (network->rank != link->rank || network->rank_count != link->rank_count) {
        return takt_fail(error, TAKT_INVALID,
                         "this is rank %u of the layout's %u, and rank %u of the network's %u; "
                         "make them the same",
                         link->rank, link->rank_count, network->rank, network->rank_count);
    }
    link->network = network;
    return TAKT_OK;
}

takt_status takt_link_open(takt_link *link, const takt_board_settings *settings, takt_error *error)
{
    link->rank = settings->rank;
    link->maps_world = !settings->world_memory;
    link->timeout_ms = settings->timeout_ms;
    link->watched_ns = takt_clock_ns();
    if (settings->network) {
        return join_network(link, settings->network, error);
    }
    if (link->rank_count == 1) {
        return TAKT_OK;
    }
    takt_status status = map_world(&link->world, settings, error);
    if (status != TAKT_OK) {
        return status;
    }
    takt_outbox *outbox = &link->world->outboxes[link->rank];
    uint32_t absent = TAKT_PRESENCE_ABSENT;
    if (!atomic_compare_exchange_strong(&outbox->presence, &absent, TAKT_PRESENCE_JOINING)) {
        takt_link_close(link);
        return takt_fail(error, TAKT_INVALID,
                         "rank %u has joined this run before; give each rank its own number, and "
                         "each start a new shared file",
                         link->rank);
    }
    pthread_mutexattr_t attributes;
    (void)pthread_mutexattr_init(&attributes);
    (void)pthread_mutexattr_setpshared(&attributes, PTHREAD_PROCESS_SHARED);
    /* Where this is refused, a death still shows as silence. */
    (void)pthread_mutexattr_setrobust(&attributes, PTHREAD_MUTEX_ROBUST);
    bool made = pthread_mutex_init(&outbox->life, &attributes) == 0;
    (void)pthread_mutexattr_setrobust(&attributes, PTHREAD_MUTEX_STALLED);
    if (!made) {
        (void)pthread_mutex_init(&outbox->life, &attributes);
    }
    (void)pthread_mutexattr_destroy(&attributes);
    return TAKT_OK;
}

void takt_link_announce(takt_link *link, const takt_board_settings *settings,
                        const takt_error *failure)
{
    if (settings->network) {
        settings->network->announce(settings->network, failure);
        return;
    }
    takt_world *kept = link ? link->world : NULL;
    takt_world *world = kept;
    takt_error ignored;
    if (settings->rank_count == 1 || (!world && map_world(&world, settings, &ignored) != TAKT_OK)) {
        return;
    }
    if (!atomic_exchange(&world->failure_taken, true)) {
        world->failure = *failure;
        atomic_store(&world->failure_written, true);
    }
    if (!kept && !settings->world_memory) {
        (void)munmap(world, takt_link_world_bytes(settings->rank_count));
    }
}

void takt_link_attend(takt_link *link, bool arriving)
{
    if (!link->world) {
        return;
    }
    takt_outbox *outbox = &link->world->outboxes[link->rank];
    if (arriving) {
        (void)pthread_mutex_lock(&outbox->life);
        atomic_store(&outbox->presence, TAKT_PRESENCE_HERE);
        return;
    }
    atomic_store(&outbox->presence, TAKT_PRESENCE_LEFT);
    (void)pthread_mutex_unlock(&outbox->life);
    for (uint32_t rank = 0; rank < link->rank_count; rank++) {
        takt_bell_ring(&link->world->outboxes[rank].bell);
    }
}

static takt_presence presence_of(takt_outbox *outbox)
{
    if (atomic_load(&outbox->presence) == TAKT_PRESENCE_HERE) {
        int outcome = pthread_mutex_trylock(&outbox->life);
        if (outcome == EOWNERDEAD) {
            atomic_store(&outbox->presence, TAKT_PRESENCE_DEAD);
            (void)pthread_mutex_consistent(&outbox->life);
        }
        if (outcome == EOWNERDEAD || outcome == 0) {
            (void)pthread_mutex_unlock(&outbox->life);
        }
    }
    return (takt_presence)atomic_load(&outbox->presence);
}

static takt_status watch_peer(takt_link *link, uint32_t rank, uint64_t gap_ns, bool expecting,
                              takt_error *error)
{
    takt_outbox *outbox = &link->world->outboxes[rank];
    takt_link_peer *peer = &link->peers[rank];
    takt_presence presence = presence_of(outbox);
    if (presence == TAKT_PRESENCE_DEAD) {
        return takt_fail(error, TAKT_PEER, "rank %u died", rank);
    }
    uint64_t heartbeat = atomic_load(&outbox->heartbeat);
    bool silent = expecting && heartbeat == peer->heartbeat && presence != TAKT_PRESENCE_LEFT;
    peer->silent_ns = silent ? peer->silent_ns + gap_ns : 0;
    peer->heartbeat = heartbeat;
    return takt_link_judge_silence(link, rank, peer->silent_ns, presence != TAKT_PRESENCE_ABSENT,
                                   error);
}

static const takt_error *announced_failure(takt_link *link)
{
    if (link->network) {
        return link->network->listen(link->network);
    }
    return atomic_load(&link->world->failure_written) ? &link->world->failure : NULL;
}

takt_status takt_link_watch(takt_link *link, bool expecting, bool *own, takt_error *error)
{
    *own = true;
    if (!link->world && !link->network) {
        return TAKT_OK;
    }
    /* Read before the announcement: a rank that fails announces why, and only then leaves. */
    takt_status status = takt_fault_check(&link->fault, error);
    uint64_t now = takt_clock_ns();
    if (status == TAKT_OK && now - link->watched_ns >= TAKT_WATCH_INTERVAL_NS) {
        uint64_t gap_ns = takt_min(now - link->watched_ns, TAKT_LONGEST_GAP_NS);
        link->watched_ns = now;
        if (link->world) {
            atomic_fetch_add(&link->world->outboxes[link->rank].heartbeat, 1);
        }
        for (uint32_t rank = 0; status == TAKT_OK && rank < link->rank_count; rank++) {
            if (rank != link->rank) {
                status = (link->network ? link->network->watch_peer
                                        : watch_peer)(link, rank, gap_ns, expecting, error);
            }
        }
    }
    const takt_error *announced = announced_failure(link);
    if (announced) {
        *error = *announced;
        error->message[TAKT_MESSAGE_BYTES - 1] = '\0';
        *own = false;
        return error->status;
    }
    return status;
}

void takt_link_stop(takt_link *link)
{
    atomic_store(&link->stopping, true);
    if (link->world) {
        takt_bell_ring(&link->world->outboxes[link->rank].bell);
    }
}

void takt_link_close(takt_link *link)
{
    if (link->world && link->maps_world) {
        (void)munmap(link->world, takt_link_world_bytes(link->rank_count));
    }
    link->world = NULL;
}
