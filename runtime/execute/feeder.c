#include "runtime/execute/feeder.h"

#include <float.h>
#include <inttypes.h>
#include <string.h>

#include "runtime/model/config.h"
#include "runtime/ranks/groups.h"

enum {
    CALLS_PER_TICK = 32,
    /* A call is overdue after the whole process was suspended too, but not for long. */
    GRACE_NS = 500000000
};

static uint64_t replica_sequences(const takt_config *config)
{
    return (uint64_t)config->microbatch_count * config->microbatch_size;
}

void takt_feeder_reserve(takt_feeder *feeder, takt_arena *arena, const takt_config *config)
{
    /* Also for data that does not block, since a size must not depend on the callback. */
    takt_worker_reserve_small(&feeder->worker, arena);
    feeder->tokens = takt_arena_array(
        arena, TAKT_PURPOSE_INPUT,
        (uint64_t)config->microbatch_size * (config->sequence_length + 1), sizeof(uint32_t));
}

static const char *name_of(const takt_feed *feed)
{
    return feed->data->name ? feed->data->name : "the data";
}

static takt_status call(takt_feeder *feeder, takt_feed *feed, const takt_batch *batch)
{
    takt_error *error = &feed->error;
    takt_error_set(error, TAKT_IO, "the data callback failed without a message");
    atomic_store(&feeder->called_ns, takt_clock_ns());
    takt_status status = feed->data->read(feed->data->context, batch, error);
    atomic_store(&feeder->called_ns, 0);
    if (status > TAKT_STOPPED && !takt_is_failure(status)) {
        return takt_fail(error, TAKT_INVALID, "the data callback returned %u; return a takt_status",
                         (unsigned)status);
    }
    return status == TAKT_STOPPED ? TAKT_END : status;
}

/* What a standard plane holds for one sequence, whose tokens the callback has given. */
static void fill_standard(takt_plane_kind kind, void *values, const uint32_t *tokens,
                          uint32_t length)
{
    if (kind == TAKT_PLANE_KIND_TOKENS || kind == TAKT_PLANE_KIND_TARGETS) {
        memcpy(values, tokens + (kind == TAKT_PLANE_KIND_TARGETS), length * sizeof *tokens);
        return;
    }
    for (uint32_t i = 0; i < length; i++) {
        if (kind == TAKT_PLANE_KIND_LOSS_WEIGHTS) {
            ((float *)values)[i] = 1;
        } else {
            ((uint32_t *)values)[i] = i;
        }
    }
}

static takt_status check_positions(takt_feed *feed, const takt_batch *batch,
                                   const uint32_t *positions)
{
    size_t length = batch->length;
    for (size_t i = 0; i < batch->sequences * length; i++) {
        if (positions[i] != 0 && (i % length == 0 || positions[i] != positions[i - 1] + 1)) {
            return takt_fail(
                &feed->error, TAKT_INVALID,
                "%s has %u in the plane positions, at position %zu of sequence %" PRIu64
                "; start each sequence and each example with 0, and count up by 1",
                name_of(feed), positions[i], i % length,
                feed->request.first + feed->fetched + i / length);
        }
    }
    return TAKT_OK;
}

/* Checks the weights too. One that a kernel would flush to zero counts as that. */
static takt_status count_learnt(const takt_feeder *feeder, takt_feed *feed, const takt_batch *batch,
                                float *weights)
{
    size_t length = batch->length;
    uint64_t before = feed->learnt.tokens;
    for (size_t i = 0; i < batch->sequences * length; i++) {
        if (!(weights[i] >= 0 && weights[i] <= FLT_MAX)) {
            return takt_fail(&feed->error, TAKT_INVALID,
                             "%s has the loss weight %g, at position %zu of sequence %" PRIu64
                             "; give a finite one, from 0 up",
                             name_of(feed), (double)weights[i], i % length,
                             feed->request.first + feed->fetched + i / length);
        }
        weights[i] = weights[i] < FLT_MIN ? 0 : weights[i];
        feed->learnt.weight += weights[i];
        feed->learnt.tokens += weights[i] > 0;
    }
    if (feed->learnt.tokens > before) {
        uint64_t own = feed->fetched - feeder->first_own;
        feed->learnt.microbatches = (uint32_t)(own / feeder->config->microbatch_size) + 1;
    }
    return TAKT_OK;
}

/* Fills a plane that the callback has left to takt, and checks the standard ones. */
static takt_status complete(const takt_feeder *feeder, takt_feed *feed, const takt_batch *batch,
                            uint32_t index)
{
    const takt_batch_slot *slot = &batch->slots[index];
    takt_plane_kind kind = feed->program->planes[index].kind;
    if (!slot->taken && kind == TAKT_PLANE_KIND_OWN) {
        return takt_fail(&feed->error, TAKT_INVALID,
                         "%s lacks the model's plane %s, of %" PRIu64
                         " bytes for each sequence; fill it through takt_batch_plane",
                         name_of(feed), slot->name, slot->sequence_bytes);
    }
    size_t length = batch->length;
    for (uint32_t i = 0; !slot->taken && i < batch->sequences; i++) {
        fill_standard(kind, (char *)slot->values + i * slot->sequence_bytes,
                      batch->tokens + i * (length + 1), batch->length);
    }
    if (kind == TAKT_PLANE_KIND_LOSS_WEIGHTS) {
        return count_learnt(feeder, feed, batch, slot->values);
    }
    if (kind == TAKT_PLANE_KIND_POSITIONS) {
        return check_positions(feed, batch, slot->values);
    }
    uint32_t vocabulary = kind <= TAKT_PLANE_KIND_TARGETS ? feeder->config->model.vocabulary : 0;
    const uint32_t *tokens = slot->values;
    for (size_t i = 0; vocabulary > 0 && i < batch->sequences * length; i++) {
        if (tokens[i] >= vocabulary) {
            return takt_fail(&feed->error, TAKT_INVALID,
                             "%s has the token %u, at position %zu of sequence %" PRIu64
                             ", and the model's vocabulary is %u; use data that was made for this "
                             "model, or a larger --vocab",
                             name_of(feed), tokens[i],
                             i % length + (kind == TAKT_PLANE_KIND_TARGETS),
                             feed->request.first + feed->fetched + i / length, vocabulary);
        }
    }
    return TAKT_OK;
}

/* One call of the callback, which writes where the program will read. */
static takt_status fetch_once(takt_feeder *feeder, takt_feed *feed)
{
    const takt_program *program = feed->program;
    uint32_t size = feeder->config->microbatch_size;
    uint64_t own = feed->fetched - feeder->first_own;
    bool passed_over = own >= replica_sequences(feeder->config);
    takt_batch_slot slots[TAKT_GRAPH_PLANES];
    takt_batch batch = {
        .tokens = feeder->tokens,
        .sequences = feed->sequences_per_call,
        .length = feeder->config->sequence_length,
        .cursor = feed->request.cursor,
        .passed_over = passed_over,
        .slots = slots,
        .slot_count = passed_over ? 0 : program->plane_count,
    };
    if (feed->data == &feeder->config->data) {
        batch.before = feed->fetched;
        batch.after = feed->request.count - feed->fetched - batch.sequences;
    }
    for (uint32_t i = 0; i < batch.slot_count; i++) {
        const takt_plane_entry *plane = &program->planes[i];
        uint64_t offset =
            own / size * program->input_bytes + plane->offset + own % size * plane->sequence_bytes;
        slots[i] = (takt_batch_slot){plane->name, plane->sequence_bytes,
                                     .values = program->inputs + offset};
    }
    takt_status status = call(feeder, feed, &batch);
    for (uint32_t i = 0; i < batch.slot_count; i++) {
        if (status == TAKT_OK) {
            status = complete(feeder, feed, &batch, i);
        } else if (slots[i].taken) {
            memset(slots[i].values, 0, batch.sequences * slots[i].sequence_bytes);
        }
    }
    if (status == TAKT_OK && !passed_over && !program->weighs) {
        feed->learnt.tokens += (uint64_t)batch.sequences * batch.length;
        feed->learnt.weight = (double)feed->learnt.tokens;
    }
    return status;
}

static bool is_settled(const takt_feed *feed)
{
    return feed->fetched == feed->request.count ||
           (feed->answer != TAKT_OK && feed->answer != TAKT_PENDING);
}

/* Until the feed is settled or late, in at most `calls`. */
static void fetch(takt_feeder *feeder, takt_feed *feed, uint64_t calls)
{
    feed->answer = TAKT_OK;
    for (; calls > 0 && feed->answer == TAKT_OK && !is_settled(feed) &&
           !atomic_load(&feeder->worker.stopping);
         calls--) {
        feed->answer = fetch_once(feeder, feed);
        feed->fetched += feed->answer == TAKT_OK ? feed->sequences_per_call : 0;
    }
}

static bool run(void *context, uint64_t number)
{
    takt_feeder *feeder = context;
    (void)number;
    fetch(feeder, feeder->served, UINT64_MAX);
    takt_counter_add(&feeder->worker.done, 1);
    return true;
}

takt_status takt_feeder_open(takt_feeder *feeder, int wake_descriptor, takt_error *error)
{
    const takt_config *config = feeder->config;
    feeder->worker.run = run;
    feeder->worker.context = feeder;
    takt_counter_init(&feeder->worker.done, wake_descriptor);
    return feeder->reads && (config->data.blocks || config->evaluation.blocks)
               ? takt_worker_start(&feeder->worker, wake_descriptor, false, error)
               : TAKT_OK;
}

void takt_feed_request_batch(takt_feed *feed, uint64_t first, uint64_t count,
                             const unsigned char cursor[TAKT_CURSOR_BYTES])
{
    feed->next.first = first;
    feed->next.count = count;
    memcpy(feed->next.cursor, cursor, TAKT_CURSOR_BYTES);
    feed->has_next = true;
}

static takt_status watch(takt_feeder *feeder, takt_error *error)
{
    uint64_t now = takt_clock_ns();
    uint64_t called = atomic_load(&feeder->called_ns);
    uint32_t timeout_ms = feeder->config->timeout_ms;
    bool is_overdue = called != 0 && now > called + (uint64_t)timeout_ms * 1000000;
    if (!is_overdue || feeder->overdue_since_ns < called) {
        feeder->overdue_since_ns = is_overdue ? now : 0;
    }
    if (!is_overdue || now - feeder->overdue_since_ns < GRACE_NS) {
        return TAKT_PENDING;
    }
    return takt_fail(
        error, TAKT_TIMEOUT,
        "the disk that holds %.300s has not answered for %u.%03u s; check the disk, or "
        "raise --timeout if it is only slow",
        name_of(feeder->served), timeout_ms / 1000, timeout_ms % 1000);
}

static void take_next_request(const takt_feeder *feeder, takt_feed *feed)
{
    feed->has_next = false;
    feed->request = feed->next;
    feed->fetched = feeder->reads ? 0 : feed->request.count;
    feed->answer = TAKT_OK;
    feed->learnt =
        (takt_learnt){.microbatches = feed->program->weighs ? 0 : feeder->config->microbatch_count};
    if (feed->sequences_per_call == 1) {
        memset(feed->program->inputs, 0,
               feed->program->input_bytes * feeder->config->microbatch_count);
    }
}

takt_status takt_feeder_poll(takt_feeder *feeder, takt_feed *feed, bool *is_late, takt_error *error)
{
    *is_late = true;
    if (!takt_worker_is_idle(&feeder->worker)) {
        return watch(feeder, error);
    }
    if (feed->has_next) {
        take_next_request(feeder, feed);
    }
    if (!is_settled(feed) && feed->data->blocks) {
        /* After "not yet" the timer's tick looks again, or the two threads would spin. */
        takt_counter *done = &feeder->worker.done;
        takt_counter_alarm(done,
                           feed->answer == TAKT_OK ? takt_counter_read(done) + 1 : TAKT_NEVER);
        feeder->served = feed;
        takt_worker_release(&feeder->worker);
        return TAKT_PENDING;
    }
    if (!is_settled(feed)) {
        fetch(feeder, feed, CALLS_PER_TICK);
    }
    if (takt_is_failure(feed->answer)) {
        *error = feed->error;
        return error->status = feed->answer;
    }
    if (feed->answer == TAKT_OK && !is_settled(feed)) {
        *is_late = false;
        takt_wake(feeder->worker.done.descriptor);
        return TAKT_PENDING;
    }
    return feed->answer;
}
