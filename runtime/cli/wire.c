/* A crew with GPUs on several machines. Each rank has a TCP connection to rank 0, and the runtime
 * later meets at the same address. */
#include <arpa/inet.h>
#include <errno.h>
#include <limits.h>
#include <netdb.h>
#include <poll.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

#include "runtime/cli/channel.h"
#include "runtime/cli/machine.h"
#include "runtime/cli/messages.h"
#include "runtime/cli/words.h"

enum {
    PROTOCOL = 0x746b6301, /* "tkc" and the version */
    NAP_MS = 50,
    GREETING_MS = 2000,
    NAME_BYTES = 256
};

typedef struct greeting {
    uint32_t protocol, note_bytes, world_size, rank;
} greeting;

typedef struct endpoint {
    char host[NAME_BYTES];
    char port[8];
} endpoint;

static const cli_options *settings;
static int lines[TAKT_MAX_RANKS]; /* by the rank at the other end; 0 for none */
static char numeric_address[INET6_ADDRSTRLEN + 16];

/* Naps are counted, so that the time which the whole job spends suspended is not. */
static bool move_all(int line, void *bytes, size_t count, bool sends, uint32_t limit_ms)
{
    for (uint32_t waited_ms = 0; count > 0 && waited_ms <= limit_ms;) {
        ssize_t moved = sends ? send(line, bytes, count, MSG_DONTWAIT | MSG_NOSIGNAL)
                              : recv(line, bytes, count, MSG_DONTWAIT);
        if (moved > 0) {
            bytes = (char *)bytes + moved;
            count -= (size_t)moved;
        } else if (moved == 0 || (errno != EAGAIN && errno != EINTR)) {
            return false;
        } else if (poll(&(struct pollfd){line, sends ? POLLOUT : POLLIN, 0}, 1, NAP_MS) <= 0) {
            waited_ms += NAP_MS;
        }
    }
    return count == 0;
}

static const char *file_name(void)
{
    return settings->rendezvous && strchr(settings->rendezvous, '/') ? settings->rendezvous : NULL;
}

static bool parse_endpoint(const char *text, endpoint *place)
{
    return sscanf(text, "[%255[^]]]:%7[0-9]", place->host, place->port) == 2 ||
           sscanf(text, "%255[^:]:%7[0-9]", place->host, place->port) == 2;
}

static takt_status choose_endpoint(endpoint *place, takt_error *error)
{
    const cli_environment *environment = &settings->environment;
    if (settings->rendezvous && !file_name()) {
        return parse_endpoint(settings->rendezvous, place)
                   ? TAKT_OK
                   : refuse(error, "--rendezvous %s: give HOST:PORT, or a path with a slash",
                            settings->rendezvous);
    }
    if (!file_name() && (!environment->master_address || !environment->master_port)) {
        return refuse(error, "the ranks are on several machines; set MASTER_ADDR and MASTER_PORT, "
                             "or give --rendezvous");
    }
    (void)gethostname(place->host, sizeof place->host - 1);
    if (environment->master_address) {
        (void)snprintf(place->host, sizeof place->host, "%s", environment->master_address);
    }
    /* torchrun listens at MASTER_PORT itself. */
    (void)snprintf(place->port, sizeof place->port, "%u",
                   file_name() ? 0 : environment->master_port % UINT16_MAX + 1);
    return TAKT_OK;
}

/* Notes where the socket listens, or what it is connected to, and gives the port. */
static void note_address(int line, bool listens, endpoint *place)
{
    struct sockaddr_storage address = {0};
    socklen_t bytes = sizeof address;
    char host[INET6_ADDRSTRLEN] = "";
    (void)(listens ? getsockname(line, (struct sockaddr *)&address, &bytes)
                   : getpeername(line, (struct sockaddr *)&address, &bytes));
    (void)getnameinfo((struct sockaddr *)&address, bytes, host, sizeof host, place->port,
                      sizeof place->port, NI_NUMERICHOST | NI_NUMERICSERV);
    bool six = address.ss_family == AF_INET6;
    (void)snprintf(numeric_address, sizeof numeric_address, "%s%s%s:%s", six ? "[" : "", host,
                   six ? "]" : "", place->port);
}

/* A machine's own name often means loopback to itself, so for a name rank 0 listens everywhere. */
static int open_listener(const endpoint *place)
{
    struct addrinfo hints = {.ai_flags = AI_NUMERICHOST | AI_PASSIVE, .ai_socktype = SOCK_STREAM};
    struct addrinfo *found = NULL;
    const char *host = strcmp(place->host, "localhost") == 0 ? "127.0.0.1" : place->host;
    if (getaddrinfo(host, place->port, &hints, &found) != 0 &&
        getaddrinfo("0.0.0.0", place->port, &hints, &found) != 0) {
        errno = EINVAL;
        return -1;
    }
    int on = 1;
    int line = socket(found->ai_family, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);
    bool listens = line >= 0 && setsockopt(line, SOL_SOCKET, SO_REUSEADDR, &on, sizeof on) == 0 &&
                   bind(line, found->ai_addr, found->ai_addrlen) == 0 &&
                   listen(line, SOMAXCONN) == 0;
    freeaddrinfo(found);
    return listens ? line : -1;
}

static takt_status publish(const endpoint *place, takt_error *error)
{
    char draft[PATH_MAX];
    (void)snprintf(draft, sizeof draft, "%s.new", file_name());
    FILE *file = fopen(draft, "we");
    bool written = file && fprintf(file, "[%s]:%s\n", place->host, place->port) > 0;
    if (!file || fclose(file) != 0 || !written || rename(draft, file_name()) != 0) {
        return refuse(error, "cannot write --rendezvous %s: %s; name a file in a shared folder",
                      file_name(), strerror(errno));
    }
    return TAKT_OK;
}

static greeting own_greeting(void)
{
    return (greeting){PROTOCOL, sizeof(crew_note), settings->environment.world_size,
                      settings->environment.rank};
}

/* Returns the other end's rank, or the world's size for anyone who is not of this job. */
static uint32_t greet(int line, uint32_t limit_ms)
{
    greeting own = own_greeting();
    greeting heard = {0};
    bool alike = move_all(line, &own, sizeof own, true, limit_ms) &&
                 move_all(line, &heard, sizeof heard, false, limit_ms) &&
                 memcmp(&heard, &own, offsetof(greeting, rank)) == 0;
    return alike && heard.rank < own.world_size && heard.rank != own.rank && !lines[heard.rank]
               ? heard.rank
               : own.world_size;
}

static takt_status miss_rank(uint32_t rank, const endpoint *place, takt_error *error)
{
    return fail(error, TAKT_TIMEOUT,
                "rank %u has not joined at %s%s%s within --timeout; start all ranks with the same "
                "takt, and let them reach that",
                rank, file_name() ? file_name() : place->host, file_name() ? "" : ":",
                file_name() ? "" : place->port);
}

static takt_status receive_crew(endpoint *place, uint64_t deadline_ns, takt_error *error)
{
    uint32_t size = settings->environment.world_size;
    int listener = open_listener(place);
    if (listener < 0) {
        return fail(error, TAKT_SYSTEM,
                    "rank 0 cannot listen at %s:%s: %s; give another --rendezvous", place->host,
                    place->port, strerror(errno));
    }
    note_address(listener, true, place);
    takt_status status = file_name() ? publish(place, error) : TAKT_OK;
    for (uint32_t rank = 1; status == TAKT_OK && rank < size; rank += lines[rank] != 0) {
        (void)poll(&(struct pollfd){listener, POLLIN, 0}, 1, lines[rank] ? 0 : NAP_MS);
        int line = accept4(listener, NULL, NULL, SOCK_CLOEXEC);
        uint32_t caller = line < 0 ? size : greet(line, GREETING_MS);
        if (caller < size) {
            lines[caller] = line;
        } else if (line >= 0) {
            (void)close(line);
        }
        status = lines[rank] || clock_ns() < deadline_ns ? TAKT_OK : miss_rank(rank, place, error);
    }
    (void)close(listener);
    if (file_name()) {
        (void)unlink(file_name());
    }
    return status;
}

static bool call_rank_zero(endpoint *place)
{
    struct addrinfo *found = NULL;
    if (getaddrinfo(place->host, place->port, &(struct addrinfo){.ai_socktype = SOCK_STREAM},
                    &found)) {
        return false;
    }
    for (const struct addrinfo *each = found; each && !lines[0]; each = each->ai_next) {
        int line = socket(each->ai_family, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);
        if (line >= 0 &&
            (connect(line, each->ai_addr, each->ai_addrlen) == 0 || errno == EINPROGRESS) &&
            poll(&(struct pollfd){line, POLLOUT, 0}, 1, GREETING_MS) > 0 &&
            greet(line, settings->config.timeout_ms) == 0) {
            lines[0] = line;
            note_address(line, false, place);
        } else if (line >= 0) {
            (void)close(line);
        }
    }
    freeaddrinfo(found);
    return lines[0] != 0;
}

/* It is read anew for each call, since it may be left from a job that crashed. */
static bool read_published(endpoint *place)
{
    char text[NAME_BYTES + 16];
    FILE *file = fopen(file_name(), "re");
    bool whole = file && fgets(text, sizeof text, file) && parse_endpoint(text, place);
    if (file) {
        (void)fclose(file);
    }
    return whole;
}

static takt_status open_wire(const cli_options *options, takt_error *error)
{
    settings = options;
    uint64_t deadline_ns = clock_ns() + (uint64_t)options->config.timeout_ms * 1000000;
    endpoint place = {0};
    takt_status status = choose_endpoint(&place, error);
    if (status != TAKT_OK || options->environment.rank == 0) {
        return status == TAKT_OK ? receive_crew(&place, deadline_ns, error) : status;
    }
    while ((file_name() && !read_published(&place)) || !call_rank_zero(&place)) {
        if (clock_ns() >= deadline_ns) {
            return miss_rank(0, &place, error);
        }
        (void)poll(NULL, 0, NAP_MS);
    }
    return TAKT_OK;
}

static takt_status talk(uint32_t rank, void *bytes, size_t count, bool sends, takt_error *error)
{
    /* The others wait longer than rank 0, which knows who is missing. */
    uint32_t limit_ms = settings->config.timeout_ms + (rank == 0 ? GREETING_MS : 0);
    return move_all(lines[rank], bytes, count, sends, limit_ms)
               ? TAKT_OK
               : fail(error, TAKT_PEER,
                      "rank %u ended or fell silent while rank %u waited for it; find out why",
                      rank, settings->environment.rank);
}

static takt_status pool(const crew_note *own, crew_note *all, takt_error *error)
{
    uint32_t size = settings->environment.world_size;
    takt_status status = TAKT_OK;
    all[0] = *own;
    if (settings->environment.rank > 0) {
        status = talk(0, all, sizeof *all, true, error);
        return status == TAKT_OK ? talk(0, all, size * sizeof *all, false, error) : status;
    }
    for (uint32_t rank = 1; status == TAKT_OK && rank < size; rank++) {
        status = talk(rank, &all[rank], sizeof *all, false, error);
    }
    for (uint32_t rank = 1; status == TAKT_OK && rank < size; rank++) {
        status = talk(rank, all, size * sizeof *all, true, error);
    }
    return status;
}

static takt_status give_address(cli_job *job, int *world_descriptor, takt_error *error)
{
    (void)error;
    job->address = numeric_address;
    *world_descriptor = -1;
    return TAKT_OK;
}

/* Rank 0 speaks, and so does a rank that does not hear from it that it has said the same. */
static void close_wire(takt_status status, const takt_error *error)
{
    takt_error said = *error;
    bool is_first = settings->environment.rank == 0;
    if (status == TAKT_OK || (!is_first && lines[0] &&
                              move_all(lines[0], &said, sizeof said, false, CHANNEL_LINGER_MS) &&
                              strncmp(said.message, error->message, sizeof said.message) == 0)) {
        return;
    }
    messages_print_error(error);
    for (uint32_t rank = 1; is_first && rank < settings->environment.world_size; rank++) {
        if (lines[rank]) {
            (void)move_all(lines[rank], &said, sizeof said, true, 0);
        }
    }
}

const crew_channel wire_channel = {open_wire, pool, give_address, close_wire, NULL};
