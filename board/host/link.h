/* The host's link: ranks on one machine, through a file that all of them map.
 *
 * Each rank has a seat with a few slots to send through. A slot names its reader and its number
 * among the pieces sent to that reader, so each pair sees one ordered stream and memory grows only
 * in step with the ranks. Waiting is sleeping on the seat's bell. */
#ifndef TAKT_BOARD_HOST_LINK_H
#define TAKT_BOARD_HOST_LINK_H

#include "board/board.h"
#include "board/worker.h"

typedef struct takt_link {
    struct takt_world *world; /* null for a single rank */
    bool maps_world;
    struct takt_link_peer *peers;
    uint32_t rank;
    uint32_t rank_count;
    uint32_t timeout_ms;
    uint64_t watched_ns;
    atomic_bool stopping;
    takt_mishap mishap;
} takt_link;

typedef enum takt_combine {
    TAKT_COMBINE_COPY,
    TAKT_COMBINE_FLOATS,
    TAKT_COMBINE_DOUBLES
} takt_combine;

/* A send and a receive that proceed together, so that a ring of them cannot block. Either may be
 * empty. */
typedef struct takt_link_trade {
    uint32_t to;
    const unsigned char *source;
    uint64_t source_bytes;
    uint32_t from;
    unsigned char *target;
    uint64_t target_bytes;
    takt_combine combine; /* how what arrives joins the target */
} takt_link_trade;

uint64_t takt_link_world_bytes(uint32_t rank_count);
void takt_link_reserve(takt_link *link, takt_arena *arena, uint32_t rank_count);
takt_status takt_link_open(takt_link *link, const takt_board_settings *settings, takt_error *error);

/* `link` may be null or closed. */
void takt_link_announce(takt_link *link, const takt_board_settings *settings,
                        const takt_error *failure);

/* On the link's thread, first and last. Peers see this rank as dead if the thread ends between. */
void takt_link_attend(takt_link *link, bool arriving);

/* On the link's thread. False after takt_link_stop, or with a mishap. */
bool takt_link_run_trade(takt_link *link, const takt_link_trade *trade);

/* The same for a whole job of the link lane. */
bool takt_link_run(takt_link *link, const takt_board_job *job);

/* As takt_board_poll. */
takt_status takt_link_watch(takt_link *link, bool expecting, bool *own, takt_error *error);

/* Ends the thread's waits. Close the link once the thread has been joined. */
void takt_link_stop(takt_link *link);
void takt_link_close(takt_link *link);

#endif
