/* How processes on one machine that have no common parent get the file that ranks share. Public.
 *
 * Rank 0 makes it in memory and hands it out over an abstract Unix socket. Neither has a name in
 * any filesystem, so nothing is left however the processes end. They must have the same user and
 * the same network namespace. */
#ifndef TAKT_MEETING_H
#define TAKT_MEETING_H

#include <stdint.h>

#include "takt_status.h"

#ifdef __cplusplus
extern "C" {
#endif

#define TAKT_MEETING_RANKS 1024

typedef struct takt_meeting {
    const char *name; /* any text that no other meeting of this user has at the same time */
    uint32_t rank;
    uint32_t rank_count; /* at most TAKT_MEETING_RANKS */
    uint64_t bytes;      /* such as takt_world_bytes */
    uint32_t timeout_ms;
} takt_meeting;

/* Waits until all ranks have come. *descriptor is then a new file of zeros, for
 * takt_place.world_descriptor, and the caller's to close; after a failure it is -1. When rank 0
 * fails, the ranks that had come get its message with TAKT_PEER. */
takt_status takt_meet(const takt_meeting *meeting, int *descriptor, takt_error *error);

#ifdef __cplusplus
}
#endif
#endif
