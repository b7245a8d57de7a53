/* Where attention's heads lie, and how threads share its backward pass. */
#ifndef TAKT_BOARD_HOST_KERNELS_GENERIC_HEADS_H
#define TAKT_BOARD_HOST_KERNELS_GENERIC_HEADS_H

typedef struct attention_job {
    const takt_work *work;
    takt_attention_layout layout;
    size_t sequences, length, heads, kv_heads, group, width;
    size_t query_stride, key_stride; /* from one position to the next */
    float scale;
    float cap;           /* of unscaled scores, or 0 */
    size_t whole_groups; /* backward only */
} attention_job;

static attention_job attention_job_of(const takt_work *work)
{
    const takt_kernel *kernel = work->kernel;
    attention_job job = {.work = work,
                         .layout = takt_attention_lay_out(kernel),
                         .sequences = kernel->attention.sequences,
                         .length = kernel->attention.length,
                         .heads = kernel->attention.heads,
                         .kv_heads = kernel->attention.kv_heads,
                         .width = kernel->attention.head_width};
    job.group = job.heads / job.kv_heads;
    job.query_stride = job.heads * job.width;
    job.key_stride = job.kv_heads * job.width;
    job.scale = (float)takt_attention_scale(kernel);
    job.cap = kernel->attention.cap / job.scale;
    return job;
}

/* Heads are numbered through all sequences, so head / group is a head's key-value head. */
INLINE size_t query_at(const attention_job *job, size_t head, size_t position)
{
    return (head / job->heads * job->length + position) * job->query_stride +
           head % job->heads * job->width;
}

INLINE size_t key_at(const attention_job *job, size_t kv_head, size_t position)
{
    return (kv_head / job->kv_heads * job->length + position) * job->key_stride +
           kv_head % job->kv_heads * job->width;
}

/* A group is a key-value head with its query heads. One thread does all five products of a group
 * in one sweep. Groups that are left over when threads outnumber them are cut in two ways, by keys
 * for dk and dv and by queries for dq. That takes seven products, and adds in the same order. */
typedef struct backward_piece {
    size_t kv_head;
    size_t first_query, end_query, first_key, end_key;
    bool for_queries, for_keys;
} backward_piece;

/* Sets whole_groups, and returns how many pieces there are with blocks of so many keys. */
static size_t cut_backward(attention_job *job, size_t block)
{
    size_t threads = takt_work_threads(job->work);
    size_t groups = job->sequences * job->kv_heads;
    size_t left_over = groups % threads;
    size_t cut_groups = 7 * left_over < 5 * threads ? left_over : 0;
    job->whole_groups = groups - cut_groups;
    return job->whole_groups + cut_groups * 2 * takt_divide_up(job->length, block);
}

/* Whole groups come first, and then the pieces of the others, longest first. */
static backward_piece backward_piece_of(const attention_job *job, size_t item, size_t block)
{
    backward_piece piece = {.kv_head = item,
                            .end_query = job->length,
                            .end_key = job->length,
                            .for_queries = true,
                            .for_keys = true};
    if (item >= job->whole_groups) {
        size_t cut_groups = job->sequences * job->kv_heads - job->whole_groups;
        size_t place = (item - job->whole_groups) / cut_groups;
        piece.kv_head = job->whole_groups + (item - job->whole_groups) % cut_groups;
        piece.for_keys = place % 2 == 0;
        piece.for_queries = !piece.for_keys;
        if (piece.for_keys) {
            piece.first_key = place / 2 * block;
            piece.end_key = piece.first_key + 1;
        } else {
            piece.first_query = ((job->length - 1) / block - place / 2) * block;
            piece.end_query = takt_min(piece.first_query + block, job->length);
            piece.end_key = piece.end_query;
        }
    }
    return piece;
}

#endif
