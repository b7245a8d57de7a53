#include <string.h>

#include "test/cuda/nccl_parts.h"

/* nccl.h declares these without prototypes. */
ncclResult_t ncclGroupStart(void);
ncclResult_t ncclGroupEnd(void);

static _Thread_local struct {
    unsigned depth, count;
    bool used;
    ncclResult_t error;
    operation operations[MOST_OPERATIONS];
} group;

bool nccl_join_group(void)
{
    group.used |= group.depth > 0;
    return group.depth > 0;
}

size_t nccl_type_bytes(int32_t type)
{
    return type == ncclUint8 ? 1 : type == ncclBfloat16 ? 2 : type == ncclFloat32 ? 4 : 0;
}

ncclResult_t ncclGroupStart(void)
{
    group.depth++;
    return ncclSuccess;
}

static bool is_paired_with_self(const launch *made)
{
    int balance = 0;
    for (const operation *each = made->operations; each < made->operations + made->count; each++) {
        if (each->terms.kind <= RECEIVE && each->peer == made->comm->rank) {
            balance += each->terms.kind == SEND ? 1 : -1;
        }
    }
    return balance == 0;
}

/* Takes the operations from `first` on that share its communicator. */
static ncclResult_t launch_from(unsigned first)
{
    ncclComm_t comm = group.operations[first].comm;
    launch *made = machine_keep(sizeof *made + (group.count - first) * sizeof(operation));
    made->comm = comm;
    made->stream = group.operations[first].stream;
    for (operation *each = &group.operations[first]; each < &group.operations[group.count];
         each++) {
        if (each->comm == comm && each->stream != made->stream) {
            return nccl_refuse("a group", "of several streams, which the stand-in lacks");
        }
        if (each->comm == comm) {
            each->number = (*(each->terms.kind == SEND      ? &comm->sent[each->peer]
                              : each->terms.kind == RECEIVE ? &comm->received[each->peer]
                                                            : &comm->collectives))++;
            made->operations[made->count++] = *each;
            each->comm = NULL;
        }
    }
    if (!is_paired_with_self(made)) {
        return nccl_refuse("a send to self", "is unpaired");
    }
    comm->pending = made;
    made->stream->reserved = true;
    return nccl_answer(comm);
}

ncclResult_t ncclGroupEnd(void)
{
    LOCKED;
    if (group.depth == 0) {
        return nccl_refuse("ncclGroupEnd", "outside a group");
    }
    if (--group.depth > 0) {
        return ncclSuccess;
    }
    ncclResult_t result = group.used ? group.error : nccl_refuse("a group", "is empty");
    for (unsigned i = 0; i < group.count && (result == ncclSuccess || result == ncclInProgress);
         i++) {
        result = group.operations[i].comm ? launch_from(i) : result;
    }
    memset(&group, 0, sizeof group);
    return result;
}

static ncclResult_t check_buffers(const char *what, const operation *call)
{
    operation_kind kind = (operation_kind)call->terms.kind;
    size_t bytes = call->terms.count * nccl_type_bytes(call->terms.type);
    size_t whole = bytes * (size_t)call->comm->clique->size;
    size_t source_bytes = kind == REDUCE_SCATTER ? whole : bytes;
    size_t target_bytes = kind == ALL_GATHER ? whole : bytes;
    if (bytes == 0 || (kind > RECEIVE && whole == bytes)) {
        return nccl_refuse(what, "is empty, on one rank, or of a type that the stand-in lacks");
    }
    if ((kind != RECEIVE && !stand_in_on_device(what, call->source, source_bytes)) ||
        (kind != SEND && !stand_in_on_device(what, call->target, target_bytes))) {
        return ncclInvalidArgument;
    }
    uintptr_t source = (uintptr_t)call->source;
    uintptr_t target = (uintptr_t)call->target;
    size_t own = bytes * (size_t)call->comm->rank;
    bool in_place =
        source + (kind == REDUCE_SCATTER ? own : 0) == target + (kind == ALL_GATHER ? own : 0);
    if (kind > RECEIVE && !in_place && source < target + target_bytes &&
        target < source + source_bytes) {
        return nccl_refuse(what, "has buffers that overlap");
    }
    return ncclSuccess;
}

static ncclResult_t check(const char *what, operation *call)
{
    ncclComm_t comm = call->comm;
    ncclResult_t result = nccl_enter(what, comm);
    if (result != ncclSuccess) {
        return result;
    }
    if (machine_enter_stream(what, call->stream) != cudaSuccess) {
        return ncclUnhandledCudaError;
    }
    if (call->peer < 0 || call->peer >= comm->clique->size || group.count == MOST_OPERATIONS) {
        return nccl_refuse(what, "names no rank, or is one too many");
    }
    call->terms.captured = call->stream->capturing;
    call->terms.registered =
        (uintptr_t)(call->source ? call->source : call->target) - (uintptr_t)comm->registered <
        comm->registered_bytes;
    const uint64_t shape[] = {(uintptr_t)comm, (uint64_t)call->terms.kind, (uint64_t)call->peer,
                              call->terms.count, (uint64_t)call->terms.type};
    result = check_buffers(what, call);
    return result != ncclSuccess || stand_in_use(what, shape, sizeof shape) ? result
                                                                            : ncclInvalidUsage;
}

static ncclResult_t add(const char *what, operation call)
{
    (void)ncclGroupStart();
    (void)nccl_join_group();
    ncclResult_t result = ncclSuccess;
    {
        LOCKED;
        result = check(what, &call);
    }
    if (result == ncclSuccess) {
        group.operations[group.count++] = call;
    } else {
        group.error = result;
    }
    ncclResult_t ended = ncclGroupEnd();
    return result == ncclSuccess ? ended : result;
}

ncclResult_t ncclSend(const void *sendbuff, size_t count, ncclDataType_t datatype, int peer,
                      ncclComm_t comm, cudaStream_t stream)
{
    terms agreed = {.count = count, .kind = SEND, .type = (int32_t)datatype};
    return add("ncclSend", (operation){agreed, comm, stream, .source = sendbuff, .peer = peer});
}

ncclResult_t ncclRecv(void *recvbuff, size_t count, ncclDataType_t datatype, int peer,
                      ncclComm_t comm, cudaStream_t stream)
{
    terms agreed = {.count = count, .kind = RECEIVE, .type = (int32_t)datatype};
    return add("ncclRecv", (operation){agreed, comm, stream, .target = recvbuff, .peer = peer});
}

ncclResult_t ncclBroadcast(const void *sendbuff, void *recvbuff, size_t count,
                           ncclDataType_t datatype, int root, ncclComm_t comm, cudaStream_t stream)
{
    terms agreed = {count, BROADCAST, (int32_t)datatype, .root = root};
    return add("ncclBroadcast",
               (operation){agreed, comm, stream, sendbuff, recvbuff, .peer = root});
}

ncclResult_t ncclAllGather(const void *sendbuff, void *recvbuff, size_t sendcount,
                           ncclDataType_t datatype, ncclComm_t comm, cudaStream_t stream)
{
    terms agreed = {sendcount, ALL_GATHER, .type = (int32_t)datatype};
    return add("ncclAllGather", (operation){agreed, comm, stream, sendbuff, .target = recvbuff});
}

ncclResult_t ncclAllReduce(const void *sendbuff, void *recvbuff, size_t count,
                           ncclDataType_t datatype, ncclRedOp_t op, ncclComm_t comm,
                           cudaStream_t stream)
{
    terms agreed = {count, ALL_REDUCE, (int32_t)datatype, .reduction = (int32_t)op};
    return add("ncclAllReduce", (operation){agreed, comm, stream, sendbuff, .target = recvbuff});
}

ncclResult_t ncclReduceScatter(const void *sendbuff, void *recvbuff, size_t recvcount,
                               ncclDataType_t datatype, ncclRedOp_t op, ncclComm_t comm,
                               cudaStream_t stream)
{
    terms agreed = {recvcount, REDUCE_SCATTER, (int32_t)datatype, .reduction = (int32_t)op};
    return add("ncclReduceScatter",
               (operation){agreed, comm, stream, sendbuff, .target = recvbuff});
}
