#include "runtime/app/cli/peers.h"

#include <fcntl.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <unistd.h>

#include "runtime/app/cli/channel.h"
#include "runtime/app/cli/messages.h"
#include "runtime/app/cli/placement.h"
#include "runtime/app/run/machine.h"
#include "runtime/app/run/words.h"

#define WATCH_INTERVAL_NS 50000000U

static struct {
    const peer_channel *channel; /* null without peers */
    const cli_environment *environment;
    bool owes_start; /* the others will wait for this rank's word before they start */
    pid_t launcher;
    uint64_t watched_ns;
    peer_note own;
    peer_note *notes;
    rank_report *reports;
} peers;

static void follow_launcher(int number)
{
    (void)number;
    if (getppid() != peers.launcher) {
        _exit(1);
    }
}

/* Not SIGKILL: the signal also comes when only the launcher's thread that forked has ended. */
static void end_with_launcher(void)
{
    struct sigaction action = {.sa_handler = follow_launcher, .sa_flags = SA_RESTART};
    peers.launcher = getppid();
    (void)sigaction(SIGRTMIN, &action, NULL);
    (void)prctl(PR_SET_PDEATHSIG, SIGRTMIN);
    follow_launcher(0);
}

static const peer_channel *choose_channel(const cli_options *options)
{
    const cli_environment *environment = &options->environment;
#ifdef TAKT_CUDA
    if (options->rendezvous || environment->local_size < environment->world_size) {
        return &tcp_channel;
    }
#endif
#ifdef TAKT_MPI
    bool spread = environment->local_size < environment->world_size;
    if (environment->kind == LAUNCHER_MPIRUN || (environment->kind == LAUNCHER_SRUN && spread)) {
        return &mpi_channel;
    }
#endif
    (void)environment;
    return &shared_channel;
}

static takt_status check_size(const cli_options *options, takt_error *error)
{
    const cli_environment *environment = &options->environment;
    takt_layout layout;
    takt_status status = options_layout(options, &layout, error);
    if (status == TAKT_OK && takt_layout_ranks(&layout) != environment->world_size) {
        return refuse(
            error,
            "%s started %u rank%s (%s), and --dp %u --pp %u --sp %u --tp %u make %u; make "
            "the two agree",
            environment->launcher, environment->world_size, environment->world_size == 1 ? "" : "s",
            environment->size_variable, layout.dp, layout.pp, layout.sp, layout.tp,
            takt_layout_ranks(&layout));
    }
    return status;
}

takt_status peers_agree(takt_status own, takt_error *error)
{
    peers.own.failed = own != TAKT_OK;
    peers.own.error = *error;
    takt_error trouble;
    if (peers.channel->pool(&peers.own, peers.notes, &trouble) != TAKT_OK) {
        *error = own == TAKT_OK ? trouble : *error;
        return error->status;
    }
    for (uint32_t rank = 0; rank < peers.environment->world_size; rank++) {
        const takt_error *theirs = &peers.notes[rank].error;
        if (peers.notes[rank].failed) {
            *error = rank == 0 ? *theirs : (takt_error){.status = theirs->status};
            if (rank > 0) {
                explain(error, "rank %u: %s", rank, theirs->message);
            }
            return error->status;
        }
    }
    return TAKT_OK;
}

/* A launcher may have bound the ranks to cores, alone or in groups. */
static core_share share_of(uint32_t rank)
{
    const peer_note *own = &peers.notes[rank];
    core_share share = {0};
    for (uint32_t other = 0; other < peers.environment->world_size; other++) {
        if (peers.notes[other].first_core == own->first_core &&
            strcmp(peers.notes[other].machine, own->machine) == 0) {
            share.place += other < rank;
            share.count++;
        }
    }
    return share;
}

/* The plan depends on the threads, so all ranks must count the same. */
static uint32_t least_cores(void)
{
    uint32_t least = UINT32_MAX;
    for (uint32_t rank = 0; rank < peers.environment->world_size; rank++) {
        uint32_t sharers = share_of(rank).count;
        uint32_t cores = sharers > 0 ? peers.notes[rank].core_count / sharers : 0;
        least = cores < least ? cores : least;
    }
    return least > 0 ? least : 1;
}

/* Leaves `text` alone if the file cannot be read. */
static void read_start(const char *path, char *text, size_t bytes)
{
    int file = open(path, O_RDONLY | O_CLOEXEC);
    if (file >= 0) {
        (void)!read(file, text, bytes);
        (void)close(file);
    }
}

static void introduce(peer_note *own)
{
    /* Appliances may well all have one name. */
    (void)gethostname(own->machine, sizeof own->machine / 2);
    read_start("/proc/sys/kernel/random/boot_id", own->machine + strlen(own->machine),
               sizeof own->machine / 2 - 1);
    struct stat space = {0};
    (void)stat("/proc/self/ns/pid", &space);
    own->pid_namespace = space.st_ino;
    own->pid = getpid();
    own->first_core = placement_first_core();
    own->core_count = usable_cores();
}

static takt_status open_peers(const cli_options *options, takt_error *error)
{
    peers.environment = &options->environment;
    peers.channel = choose_channel(options);
    introduce(&peers.own);
    size_t count = peers.environment->world_size;
    void *memory = NULL;
    takt_status status = peers.channel->open(options, error);
    if (status == TAKT_OK) {
        status = map_scratch(&memory, count * (sizeof(peer_note) + sizeof(rank_report)),
                             "the ranks' reports", error);
    }
    if (status == TAKT_OK) {
        peers.notes = memory;
        peers.reports = (rank_report *)(peers.notes + count);
    }
    return status;
}

takt_status peers_join(cli_options *options, takt_status parsed, takt_error *error)
{
    takt_status status = environment_read(&options->environment, error);
    if (status != TAKT_OK || options->environment.kind == LAUNCHER_OWN) {
        return status != TAKT_OK ? status : parsed;
    }
    end_with_launcher();
    parsed = parsed == TAKT_OK ? check_size(options, error) : parsed;
    if (options->environment.world_size == 1) {
        options->environment = (cli_environment){0};
        return parsed;
    }
    status = open_peers(options, error);
    if (status == TAKT_OK) {
        status = peers_agree(parsed, error);
    }
    if (status == TAKT_OK) {
        peers.owes_start = true;
        options->cores_each = least_cores();
        options->config.log = options->environment.rank == 0 ? options->config.log : (takt_log){0};
    }
    return status;
}

takt_status peers_start(cli_run *run, int *world_descriptor, takt_error *error)
{
    uint32_t rank = peers.environment->rank;
    peers.owes_start = false;
    takt_status status =
        peers_agree(placement_apply(run->options, rank, share_of(rank), error), error);
    run->joins_trace = rank > 0 && strcmp(peers.own.machine, peers.notes[0].machine) == 0;
    return status == TAKT_OK ? peers.channel->connect(run, world_descriptor, error) : status;
}

takt_status peers_gather(const rank_report *own, rank_report **reports, takt_error *error)
{
    struct rusage usage = {0};
    (void)getrusage(RUSAGE_SELF, &usage);
    peers.own.report = *own;
    peers.own.report.peak_resident_bytes = (uint64_t)usage.ru_maxrss * 1024;
    takt_status status = peers_agree(TAKT_OK, error);
    for (uint32_t other = 0; other < peers.environment->world_size; other++) {
        peers.reports[other] = peers.notes[other].report;
    }
    *reports = peers.reports;
    return status;
}

bool peers_has_network(void)
{
#ifdef TAKT_MPI
    return peers.channel == &mpi_channel;
#else
    return false;
#endif
}

void peers_watch(void)
{
    if (!peers.channel || !peers.channel->report_death ||
        clock_ns() - peers.watched_ns < WATCH_INTERVAL_NS) {
        return;
    }
    peers.watched_ns = clock_ns();
    for (uint32_t rank = 0; rank < peers.environment->world_size; rank++) {
        if (!channel_signal(&peers.own, &peers.notes[rank], 0)) {
            peers.channel->report_death(rank);
        }
    }
}

/* SIGCONT to a process that runs would cancel the stop with which a tracer attaches to it. */
static bool is_suspended(pid_t pid)
{
    char path[32];
    char facts[64] = {0};
    (void)snprintf(path, sizeof path, "/proc/%ld/stat", (long)pid);
    read_start(path, facts, sizeof facts - 1);
    const char *after_name = strrchr(facts, ')');
    return after_name && strncmp(after_name, ") T", 3) == 0;
}

void peers_leave(takt_status status, const takt_error *error)
{
    takt_error agreed = *error;
    if (peers.owes_start) {
        status = peers_agree(status, &agreed);
    }
    /* A suspended rank would stay until a launcher lost patience. Woken, it sees the failure. */
    for (uint32_t rank = 0;
         status != TAKT_OK && peers.notes && rank < peers.environment->world_size; rank++) {
        if (is_suspended(peers.notes[rank].pid)) {
            (void)channel_signal(&peers.own, &peers.notes[rank], SIGCONT);
        }
    }
    if (peers.channel) {
        peers.channel->close(status, &agreed);
    } else if (status != TAKT_OK) {
        messages_print_error(error);
    }
}
