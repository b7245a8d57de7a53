/* Peers: ranks that another launcher started. They have no parent of takt's, so they agree among
 * themselves on when to start, and on which of them reports a failure. Without such a launcher,
 * only peers_leave does anything. */
#ifndef TAKT_CLI_PEERS_H
#define TAKT_CLI_PEERS_H

#include "runtime/app/cli/run.h"
#include "runtime/app/run/loop.h"

/* Fills options->environment and meets the other ranks. `parsed` is how the flags went, with
 * *error if they failed: any rank's failure becomes that of all. */
takt_status peers_join(cli_options *options, takt_status parsed, takt_error *error);

/* Tells all ranks how this one fares, and yields the failure of the lowest that has one. */
takt_status peers_agree(takt_status own, takt_error *error);

/* Waits until all ranks have their plans and their cores, and connects them. */
takt_status peers_start(cli_run *run, int *world_descriptor, takt_error *error);

/* After a run that went well. *reports has one entry for each rank. */
takt_status peers_gather(const rank_report *own, rank_report **reports, takt_error *error);

/* Whether the ranks train over MPI. */
bool peers_has_network(void);

/* Between ticks: looks for ranks of this machine that have died. */
void peers_watch(void);

/* The last thing that takt does. Prints the failure, if there is one and no other rank does. */
void peers_leave(takt_status status, const takt_error *error);

#endif
