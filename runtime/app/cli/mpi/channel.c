/* Peers on any number of machines. Only this file starts and ends MPI. */
#include "runtime/app/cli/channel.h"

#include <mpi.h>
#include <poll.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "runtime/app/cli/messages.h"
#include "runtime/app/run/machine.h"
#include "runtime/app/run/stop.h"
#include "runtime/app/run/words.h"
#include "takt_mpi.h"

enum {
    STARTING_S = 10,  /* beyond --timeout, since MPI may take seconds to probe a machine */
    FAREWELL_MS = 400 /* after a failure, for the ranks that still run to hear of it */
};

static const cli_options *settings;
static takt_network *network;

static char last_words[256];
static int last_status;

static void give_up(int number)
{
    (void)number;
    (void)!write(STDERR_FILENO, last_words, strlen(last_words));
    _exit(last_status);
}

/* Starting and ending MPI wait for all ranks, with no deadline of their own. */
static void set_deadline(unsigned more_s, int exit_status)
{
    last_status = exit_status;
    (void)signal(SIGALRM, give_up);
    (void)alarm(settings->config.timeout_ms / 1000 + more_s);
}

static MPI_Comm start_mpi(void)
{
    (void)snprintf(last_words, sizeof last_words,
                   "takt: error: rank %u could not start MPI within --timeout; check that all "
                   "ranks run, and can reach each other\n",
                   settings->environment.rank);
    set_deadline(STARTING_S, 1);
    /* Landlock keeps ranks from reading each other's memory, so MPI must copy through its own. */
    if (settings->seal) {
        (void)setenv("OMPI_MCA_btl_vader_single_copy_mechanism", "none", 0);
        (void)setenv("OMPI_MCA_smsc", "^cma", 0);
        (void)setenv("UCX_TLS", "^cma", 0);
    }
    /* MPI's threads inherit the mask, and must leave the signals that ask for a stop to this one.
     */
    sigset_t before;
    stop_block(&before);
    int level = 0;
    MPI_Comm own = MPI_COMM_NULL;
    (void)MPI_Init_thread(NULL, NULL, MPI_THREAD_MULTIPLE, &level);
    (void)MPI_Comm_dup(MPI_COMM_WORLD, &own);
    (void)MPI_Comm_set_errhandler(MPI_COMM_WORLD, MPI_ERRORS_RETURN);
    (void)sigprocmask(SIG_SETMASK, &before, NULL);
    (void)alarm(0);
    last_words[0] = '\0';
    return own;
}

static takt_status open_network(const cli_options *options, takt_error *error)
{
    const cli_environment *environment = &options->environment;
    settings = options;
    MPI_Comm own = start_mpi();
    int size = 0;
    (void)MPI_Comm_size(own, &size);
    if ((uint32_t)size != environment->world_size) {
        return refuse(error,
                      "%s started %u ranks and MPI sees %d; use the mpirun of the MPI that takt "
                      "was built with, or srun --mpi=pmix",
                      environment->launcher, environment->world_size, size);
    }
    void *memory = NULL;
    size_t bytes = takt_mpi_bytes(environment->world_size);
    takt_status status = map_scratch(&memory, bytes, "MPI", error);
    return status == TAKT_OK ? takt_mpi_open(&network, MPI_Comm_c2f(own), memory, bytes, error)
                             : status;
}

static takt_status pool(const peer_note *own, peer_note *all, takt_error *error)
{
    MPI_Request request = MPI_REQUEST_NULL;
    int code = MPI_Iallgather(own, sizeof *own, MPI_BYTE, all, sizeof *own, MPI_BYTE,
                              MPI_COMM_WORLD, &request);
    for (uint32_t waited_ms = 0; code == MPI_SUCCESS && waited_ms <= settings->config.timeout_ms;
         waited_ms += CHANNEL_NAP_MS) {
        int ended = 0;
        code = MPI_Test(&request, &ended, MPI_STATUS_IGNORE);
        if (code == MPI_SUCCESS && ended) {
            return TAKT_OK;
        }
        (void)poll(NULL, 0, CHANNEL_NAP_MS);
    }
    return fail(error, TAKT_TIMEOUT,
                "a rank died or has been silent for --timeout, before the first step or after the "
                "last; find out which from %s",
                settings->environment.launcher);
}

static takt_status share_network(cli_run *run, int *world_descriptor, takt_error *error)
{
    const cli_environment *environment = &settings->environment;
    *world_descriptor = -1;
    run->network = network;
    /* Frozen weights are held once on each machine, however its ranks talk. */
    takt_meeting meeting = {environment->meeting, environment->local_rank, environment->local_size,
                            takt_world_bytes(run->compiled.plan), settings->config.timeout_ms};
    return run->compiled.maps_weights ? takt_meet(&meeting, world_descriptor, error) : TAKT_OK;
}

static void close_network(takt_status status, const takt_error *error)
{
    uint32_t speaker = status == TAKT_INVALID ? 0 : settings->environment.rank;
    uint32_t wait_ms = status == TAKT_OK ? settings->config.timeout_ms : FAREWELL_MS;
    bool whole = network && takt_mpi_close(network, wait_ms, &speaker);
    bool speaks = status != TAKT_OK && speaker == settings->environment.rank;
    if (speaks) {
        messages_print_error(error);
    }
    if (whole) {
        set_deadline(1, exit_status_of(status));
        (void)MPI_Finalize();
        return;
    }
    (void)poll(NULL, 0, speaks ? 0 : CHANNEL_LINGER_MS);
    /* MPI's own handlers at exit might wait for the rank that is missing. */
    _exit(exit_status_of(status));
}

static void report_death(uint32_t rank)
{
    takt_mpi_report_death(network, rank);
}

const peer_channel mpi_channel = {open_network, pool, share_network, close_network, report_death};
