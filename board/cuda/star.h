/* What ranks on several machines have in the place of shared memory: each keeps a TCP connection
 * to rank 0, and both ends repeat a note of their state. It carries NCCL's id, signs of life and
 * failures, and no tensors. Only the ticking thread uses it, and it never waits. */
#ifndef TAKT_BOARD_CUDA_STAR_H
#define TAKT_BOARD_CUDA_STAR_H

#include <netinet/in.h>

#include "board/host/world.h"

typedef struct takt_star {
    struct takt_network network; /* first, so that it leads back here */
    takt_commons commons;
    union {
        struct sockaddr any;
        struct sockaddr_in four;
        struct sockaddr_in6 six;
    } address;
    bool open;
    int listener;
    /* Rank 0 has one for each other rank, and a few for callers that have not said who they are.
     * The other ranks use only the first. */
    struct takt_star_line *lines;
    uint32_t line_count;
    uint32_t callers;
    uint64_t exchanged_ns;
    uint64_t told_work;
    takt_error failure;
} takt_star;

void takt_star_reserve(takt_star *star, takt_arena *arena, uint32_t rank_count);

/* Rank 0 listens at settings->address, and the others start calling it. */
takt_status takt_star_open(takt_star *star, const takt_board_settings *settings, takt_error *error);

bool takt_star_has_left(const takt_star *star, uint32_t rank);

/* Says farewell. Safe on a star that was only reserved. */
void takt_star_close(takt_star *star);

#endif
