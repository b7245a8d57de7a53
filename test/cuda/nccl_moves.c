#include <string.h>

#include "arena/mix.h"
#include "test/cuda/nccl_parts.h"

static launch *queues[STAND_IN_DEVICES];

void nccl_forget_launches(void)
{
    memset((void *)queues, 0, sizeof queues);
}

void nccl_launch(launch *launched)
{
    launch **end = &queues[launched->comm->device];
    while (*end) {
        end = &(*end)->next;
    }
    *end = launched;
    launched->stream->reserved = false;
    machine_append(launched->stream, 0)->launch = launched;
}

static bool is_running(const launch *own)
{
    const gpu *device = machine_gpu(own->comm->device);
    return own == queues[own->comm->device] && own->stream->first->launch == own &&
           !own->comm->gone && !device->sticky && !device->faults[STAND_IN_WEDGED] &&
           !device->faults[STAND_IN_LINK_SILENT];
}

/* What the member has launched to meet this operation; *holder gets its launch. */
static operation *counterpart(const operation *own, int member, launch **holder)
{
    ncclComm_t comm = own->comm->clique->members[member];
    int32_t kind = own->terms.kind;
    for (*holder = queues[comm->device]; *holder; *holder = (*holder)->next) {
        for (unsigned i = 0; (*holder)->comm == comm && i < (*holder)->count; i++) {
            operation *other = &(*holder)->operations[i];
            bool meets = kind > RECEIVE ? other->terms.kind > RECEIVE
                                        : other->terms.kind == RECEIVE - kind &&
                                              other->peer == own->comm->rank;
            if (meets && other->number == own->number) {
                return other;
            }
        }
    }
    return NULL;
}

static bool takes_part(const operation *own, int member)
{
    return own->terms.kind > RECEIVE || member == own->peer;
}

static const char *disagreement(const terms *a, const terms *b)
{
    return a->kind > RECEIVE && a->kind != b->kind ? "order"
           : a->count != b->count                  ? "count"
           : a->type != b->type                    ? "type"
           : a->root != b->root                    ? "root"
           : a->reduction != b->reduction          ? "operator"
           : a->registered != b->registered        ? "registration"
           : a->captured != b->captured            ? "capture"
                                                   : NULL;
}

static float load(const char *from, size_t index, size_t size)
{
    float value = 0;
    memcpy((char *)&value + sizeof value - size, from + index * size, size);
    return value;
}

/* Rounds to nearest where the type is bf16. */
static void store(char *to, size_t index, size_t size, float value)
{
    uint32_t bits = 0;
    memcpy(&bits, &value, sizeof bits);
    bits += size == 2 ? 0x7fff + (bits >> 16 & 1) : 0;
    memcpy(to + index * size, (char *)&bits + sizeof bits - size, size);
}

/* Each element starts at a member that depends on its place and on the size. */
static void reduce(operation *const *all, size_t members)
{
    const terms *agreed = &all[0]->terms;
    size_t size = nccl_type_bytes(agreed->type);
    bool scatters = agreed->kind == REDUCE_SCATTER;
    if (size < 2 || agreed->reduction != ncclSum) {
        (void)nccl_refuse("a reduction", "that the stand-in lacks");
        return;
    }
    for (size_t i = 0; i < agreed->count * (scatters ? members : 1); i++) {
        char sum[sizeof(float)] = {0};
        size_t first = takt_mix_at(agreed->count, i) % members;
        for (size_t step = 0; step < members; step++) {
            store(sum, 0, size,
                  load(sum, 0, size) + load(all[(first + step) % members]->source, i, size));
        }
        for (size_t member = 0; member < members; member++) {
            if (!scatters || i / agreed->count == member) {
                memcpy(all[member]->target + i % agreed->count * size, sum, size);
            }
        }
    }
}

static void move(const operation *own, operation *const *all, size_t members)
{
    size_t bytes = own->terms.count * nccl_type_bytes(own->terms.type);
    if (own->terms.kind <= RECEIVE) {
        bool sends = own->terms.kind == SEND;
        memcpy((sends ? all[0] : own)->target, (sends ? own : all[0])->source, bytes);
    } else if (own->terms.kind >= ALL_REDUCE) {
        reduce(all, members);
    }
    for (size_t to = 0; own->terms.kind == BROADCAST && to < members; to++) {
        memmove(all[to]->target, all[own->terms.root]->source, bytes);
    }
    for (size_t i = 0; own->terms.kind == ALL_GATHER && i < members * members; i++) {
        memmove(all[i / members]->target + i % members * bytes, all[i % members]->source, bytes);
    }
}

static void try_operation(operation *own)
{
    operation *all[STAND_IN_DEVICES];
    size_t count = 0;
    for (int member = 0; member < own->comm->clique->size; member++) {
        launch *holder = NULL;
        operation *other = takes_part(own, member) ? counterpart(own, member, &holder) : own;
        if (!other || (holder && !is_running(holder))) {
            return;
        }
        const char *fault = disagreement(&own->terms, &other->terms);
        if (fault) {
            own->comm->error = nccl_refuse("ranks differ in an operation's", fault);
            return;
        }
        all[count] = other;
        count += holder != NULL;
    }
    if (count > 0) {
        move(own, all, count);
    }
    own->ended = true;
    for (size_t i = 0; i < count; i++) {
        all[i]->ended = true;
    }
}

bool nccl_advance(launch *queued)
{
    bool ended = true;
    for (unsigned i = 0; i < queued->count; i++) {
        if (!queued->operations[i].ended && is_running(queued)) {
            try_operation(&queued->operations[i]);
        }
        ended &= queued->operations[i].ended || queued->comm->gone;
    }
    for (launch **at = &queues[queued->comm->device]; ended && *at; at = &(*at)->next) {
        if (*at == queued) {
            *at = queued->next;
            break;
        }
    }
    return ended;
}

cudaStream_t nccl_blocker(const launch *queued)
{
    const launch *first = queues[queued->comm->device];
    if (queued != first || queued->comm->gone) {
        return queued->comm->gone ? NULL : first->stream;
    }
    for (const operation *own = queued->operations; own < queued->operations + queued->count;
         own++) {
        for (int member = 0; !own->ended && member < own->comm->clique->size; member++) {
            launch *holder = NULL;
            if (takes_part(own, member) && counterpart(own, member, &holder)) {
                first = queues[holder->comm->device];
                if (holder != first || first->stream->first->launch != first) {
                    return first->stream;
                }
            }
        }
    }
    return NULL;
}
