/* A plan's shapes are fixed, so a last microbatch that is not full is padded with blank sequences,
 * of zeros. Their loss weights keep them out of the loss. For a model that does not read those, the
 * microbatch after it is all blank, and shows how much of the loss to take off again. */
#include "runtime/tasks/evaluate.h"

#include <math.h>

#include "arena/mix.h"
#include "runtime/model/config.h"

/* In the vote of a rank that gets its inputs from another. */
#define NOT_A_READER UINT64_MAX

takt_evaluator *takt_evaluator_reserve(takt_saver *saver, takt_arena *arena, const takt_plan *plan)
{
    uint32_t program = 0;
    while (program < plan->program_count && !plan->programs[program].description->graph.evaluates) {
        program++;
    }
    takt_evaluator *self = program < plan->program_count
                               ? takt_arena_array(arena, TAKT_PURPOSE_RUNTIME, 1, sizeof *self)
                               : NULL;
    if (self) {
        takt_rank *rank = saver->rank;
        *self = (takt_evaluator){
            .rank = rank,
            .saver = saver,
            .feed = {&rank->config.evaluation, &rank->programs[program], .sequences_per_call = 1},
            .ended_step = UINT64_MAX,
            .loss = NAN,
        };
    }
    return self;
}

static void request_data(takt_evaluator *self, bool has_ended, const unsigned char *cursor)
{
    takt_rank *rank = self->rank;
    const takt_tally *tally = &self->tally;
    uint64_t count =
        takt_min(takt_config_step_sequences(&rank->config), tally->wanted - tally->counted);
    takt_feed_request_batch(&self->feed, tally->counted, has_ended ? 0 : count, cursor);
}

void takt_evaluator_restart(takt_evaluator *self, uint64_t sequences)
{
    const unsigned char start[TAKT_CURSOR_BYTES] = {0};
    self->tally = (takt_tally){.wanted = sequences};
    request_data(self, false, start);
}

takt_status takt_evaluate_prepare(takt_evaluator *self, takt_vote *vote)
{
    takt_rank *rank = self->rank;
    takt_status status = takt_rank_poll_data(rank, &self->feed, vote);
    if (status == TAKT_OK && (vote->data == TAKT_OK || vote->data == TAKT_END)) {
        vote->sequences = rank->feeder.reads ? self->feed.fetched : NOT_A_READER;
    }
    vote->loss = self->tally.loss;
    memcpy(vote->tallies, self->tally.by_label, sizeof vote->tallies);
    return status;
}

/* Losses compare only on the same windows of the same data. */
static void record(takt_evaluator *self)
{
    takt_rank *rank = self->rank;
    const takt_config *config = &rank->config;
    takt_validation *validation = &rank->position.validation;
    uint64_t identity =
        takt_mix_text(takt_mix_at(config->sequence_length, self->sequences),
                      config->evaluation.identity ? config->evaluation.identity : "") |
        1;
    if (validation->identity != identity) {
        *validation = (takt_validation){identity, .start_loss = NAN, .best_loss = NAN};
    }
    validation->loss = self->loss;
    if (TAKT_WITH_CHECKPOINTS) {
        takt_history_record line = {TAKT_HISTORY_EVALUATION, .step = self->step, .loss = self->loss,
                                    .tokens = self->tokens, .data = identity >> 32};
        takt_recorder_add(rank->checkpointer.recorder, line);
    }
    if (self->step == 0) {
        validation->start_loss = self->loss;
    } else if (isfinite(self->loss) &&
               (validation->best_step == 0 || self->loss < validation->best_loss)) {
        validation->best_loss = self->loss;
        validation->best_step = self->saver->improved_step = self->step;
    }
}

static double batch_tokens(const takt_config *config)
{
    return (double)(takt_config_step_sequences(config) * config->sequence_length);
}

static void publish(takt_evaluator *self)
{
    takt_rank *rank = self->rank;
    double sum = 0;
    for (uint32_t i = 0; i < rank->world.size; i++) {
        sum += rank->ballot.votes[i].loss;
    }
    self->sequences = self->tally.counted;
    self->step = rank->position.steps;
    self->tokens = self->tally.learnt.tokens;
    self->loss =
        self->tokens > 0 ? sum * (batch_tokens(&rank->config) / self->tally.learnt.weight) : NAN;
    for (uint32_t label = 0; rank->config.tallies && label < TAKT_TALLIES; label++) {
        double part = 0;
        for (uint32_t i = 0; i < rank->world.size; i++) {
            part += rank->ballot.votes[i].tallies[label];
        }
        self->tallies[label] = part * batch_tokens(&rank->config);
        self->loss = (label > 0 ? self->loss : 0) + self->tallies[label] / (double)self->tokens;
    }
}

takt_status takt_evaluate_conclude(takt_evaluator *self, takt_error *error)
{
    takt_rank *rank = self->rank;
    const takt_vote *votes = rank->ballot.votes;
    takt_tally *tally = &self->tally;
    takt_status status = takt_rank_check_data(rank, error);
    if (status != TAKT_OK) {
        return status;
    }
    if (tally->blanks == 0) {
        publish(self);
    }
    bool waits = false;
    uint32_t differs = 0;
    for (uint32_t i = 0; i < rank->world.size; i++) {
        waits |= votes[i].data == TAKT_PENDING;
        if (votes[i].sequences != NOT_A_READER && votes[i].sequences != votes[0].sequences) {
            differs = i;
        }
    }
    if (takt_rank_stops(rank)) {
        return TAKT_STOPPED;
    }
    if (waits) {
        return TAKT_PENDING;
    }
    if (differs > 0) {
        const char *name = rank->config.evaluation.name;
        return takt_fail(error, TAKT_INVALID,
                         "%s ends at different places on ranks 0 and %u; give all ranks the same "
                         "data and the same --eval-batches",
                         name ? name : "the evaluation's data", differs);
    }
    tally->fetched = votes[0].sequences;
    if (tally->fetched == 0 && tally->blanks == 0) {
        self->ended_step = rank->position.steps;
        if (tally->learnt.tokens == 0) {
            return TAKT_END;
        }
        if (!rank->config.tallies) {
            record(self);
        }
        return TAKT_OK;
    }
    /* Every batch is divided by the same number, whichever of the two a model uses. */
    takt_learnt learnt = takt_rank_learnt(rank);
    learnt.weight = batch_tokens(&rank->config);
    takt_executor_begin(&rank->executor, self->feed.program, rank->position.steps + 1, 1, learnt);
    rank->phase = TAKT_PHASE_RUNNING;
    return TAKT_PENDING;
}

takt_status takt_evaluate_finish(takt_evaluator *self)
{
    takt_rank *rank = self->rank;
    const takt_config *config = &rank->config;
    takt_tally *tally = &self->tally;
    const double *losses = self->feed.program->result;
    uint32_t size = config->microbatch_size;
    uint64_t padded = takt_divide_up(tally->fetched, size) * size;
    tally->blanks += self->feed.program->weighs ? 0 : (uint32_t)(padded - tally->fetched);
    for (uint32_t i = 0; i < config->microbatch_count; i++) {
        uint64_t first = rank->feeder.first_own + (uint64_t)i * size;
        if (first < padded && config->tallies) {
            for (uint32_t label = 0; label < TAKT_TALLIES; label++) {
                tally->by_label[label] += losses[i * TAKT_TALLIES + label];
            }
        } else if (first < padded) {
            tally->loss += losses[i];
        } else if (first == padded && tally->blanks > 0) {
            tally->loss -= losses[i] * tally->blanks / size;
        }
    }
    tally->blanks = padded < takt_config_step_sequences(config) ? 0 : tally->blanks;
    tally->counted += tally->fetched;
    takt_learnt learnt = takt_rank_learnt(rank);
    tally->learnt.weight += learnt.weight;
    tally->learnt.tokens += learnt.tokens;
    request_data(self, tally->fetched < takt_config_step_sequences(config),
                 self->feed.request.cursor);
    return TAKT_PENDING;
}
