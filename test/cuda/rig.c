#include "test/cuda/rig.h"

#include <arpa/inet.h>
#include <math.h>
#include <poll.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "arena/mix.h"
#include "board/thread.h"
#include "test/cuda/blas.h"

#define TOLERANCE 2e-5
#define PATIENCE_NS 300000000000U

enum {
    TEXT_BYTES = 256
};

static rig *make(uint64_t seed)
{
    (void)stand_in_blas_reset();
    stand_in_reset(test_seed() * 1000 + seed, STAND_IN_DEVICES);
    rig *self = test_memory(sizeof *self);
    self->config = takt_config_default();
    self->key = RIG_KEY;
    return self;
}

static void set_batch(rig *self, uint32_t length, uint32_t size, uint32_t count)
{
    self->config.sequence_length = length;
    self->config.microbatch_size = size;
    self->config.microbatch_count = count;
}

rig *rig_new(const char *model, uint64_t seed)
{
    rig *self = make(seed);
    char *folder = test_memory(TEXT_BYTES);
    (void)snprintf(folder, TEXT_BYTES, "test/data/%s", model);
    self->start.model_folder = self->model = folder;
    self->config.recipe.learning_rate = 1e-3; /* the oracle's */
    REQUIRE_OK(takt_llama_shape_read(folder, test_memory(TAKT_FILE_SCRATCH_BYTES),
                                     TAKT_FILE_SCRATCH_BYTES, &self->shape, self->errors),
               self->errors);
    if (strcmp(model, "awkward/odd") == 0) {
        set_batch(self, 37, 3, 5);
        self->config.recipe.warmup_steps = 4;
    } else if (strcmp(model, "awkward/wide") == 0) {
        set_batch(self, 19, 1, 3);
    }
    return self;
}

rig *rig_new_tiny(uint64_t seed)
{
    rig *self = make(seed);
    self->shape = (takt_llama_shape){.layers = 2,
                                     .hidden = 16,
                                     .heads = 4,
                                     .ffn = 24,
                                     .vocab = 256,
                                     .norm_epsilon = 1e-5,
                                     .rope_theta = 10000};
    REQUIRE_OK(takt_llama_shape_complete(&self->shape, self->errors), self->errors);
    set_batch(self, 8, 1, 4);
    return self;
}

takt_status rig_read_packed(void *context, const takt_batch *batch, takt_error *error)
{
    (void)error;
    uint64_t row = 0;
    memcpy(&row, batch->cursor, sizeof row);
    uint32_t *positions = takt_batch_plane(batch, "positions", batch->length * sizeof(uint32_t));
    float *weights = takt_batch_plane(batch, "loss_weights", batch->length * sizeof(float));
    for (uint32_t i = 0; i < batch->sequences * (batch->length + 1); i++) {
        batch->tokens[i] = (uint32_t)(takt_mix_at(row, i) % 7);
    }
    for (uint32_t i = 0; weights && i < batch->sequences * batch->length; i++) {
        uint64_t random = takt_mix_at(row, i) >> 8;
        positions[i] = i % batch->length == 0 || random % 4 == 0 ? 0 : positions[i - 1] + 1;
        weights[i] = row % 8 < 6 && random / 4 % 3 > 0 ? 1 : *(const float *)context;
    }
    row += batch->sequences;
    memcpy(batch->cursor, &row, sizeof row);
    return TAKT_OK;
}

takt_status rig_compile(rig *self)
{
    takt_error *error = self->errors;
    takt_file_data_settings text = {.path = "test/data/fixture/text.txt",
                                    .sequence_length = self->config.sequence_length,
                                    .vocabulary = self->shape.vocab};
    if (!self->config.data.read) {
        REQUIRE_OK(takt_file_data_open(&self->data, &text, error), error);
        self->config.data = takt_data_from_file(&self->data);
    }
    if (!self->config.model.describe) {
        REQUIRE_OK(takt_llama_model(&self->config.model, &self->llama, &self->shape, error), error);
    }
    size_t bytes = 0;
    takt_status status = takt_scratch_bytes(&self->config, &bytes, error);
    if (status == TAKT_OK) {
        status = takt_compile(&self->plan, &self->config, test_memory(bytes), bytes, error);
    }
    if (status == TAKT_OK) {
        self->start.scratch_bytes = bytes;
        self->rank_count = takt_rank_count(self->plan);
        self->world = self->address ? NULL : test_memory(takt_world_bytes(self->plan));
    }
    return status;
}

takt_status rig_init(rig *self, uint32_t rank)
{
    takt_usage usage;
    takt_measure(self->plan, rank, &usage);
    takt_place place = {.memory = test_memory(usage.arena_bytes),
                        .memory_bytes = usage.arena_bytes,
                        .rank = rank,
                        .world_descriptor = -1,
                        .world_memory = self->world,
                        .local_rank = rank,
                        .address = self->address,
                        .key = self->key};
    takt_status status = takt_init(&self->ranks[rank], self->plan, &place, &self->errors[rank]);
    if (status == TAKT_OK) {
        takt_start start = self->start;
        start.scratch = test_memory(start.scratch_bytes);
        takt_load_begin(self->ranks[rank], &start);
    }
    return status;
}

void rig_start(rig *self)
{
    REQUIRE_OK(rig_compile(self), self->errors);
    for (uint32_t rank = 0; rank < self->rank_count; rank++) {
        REQUIRE_OK(rig_init(self, rank), &self->errors[rank]);
    }
    REQUIRE_OK(rig_finish(self), self->errors);
    for (uint32_t rank = 0; rank < self->rank_count; rank++) {
        stand_in_seal((int)rank);
    }
}

static bool is_awake(const rig *self, uint32_t rank)
{
    return self->ranks[rank] && !(self->asleep >> rank & 1);
}

takt_status rig_finish(rig *self)
{
    struct pollfd waits[STAND_IN_DEVICES];
    nfds_t count = 0;
    uint32_t first = 0;
    for (uint32_t rank = self->rank_count; rank-- > 0;) {
        self->outcomes[rank] = is_awake(self, rank) ? TAKT_PENDING : TAKT_OK;
        if (is_awake(self, rank)) {
            waits[count++] = (struct pollfd){takt_descriptor(self->ranks[rank]), .events = POLLIN};
            first = rank;
        }
    }
    for (uint64_t deadline_ns = takt_clock_ns() + PATIENCE_NS;;) {
        bool pending = false;
        for (uint32_t rank = 0; rank < self->rank_count; rank++) {
            takt_status *outcome = &self->outcomes[rank];
            takt_status status =
                is_awake(self, rank) ? takt_tick(self->ranks[rank], &self->errors[rank]) : TAKT_OK;
            *outcome = *outcome == TAKT_PENDING ? status : *outcome;
            pending |= *outcome == TAKT_PENDING;
        }
        if (!pending) {
            return self->outcomes[first];
        }
        REQUIRE(takt_clock_ns() < deadline_ns);
        (void)poll(waits, count, 1000);
    }
}

takt_status rig_run(rig *self, void (*begin)(takt_runtime *runtime))
{
    for (uint32_t rank = 0; rank < self->rank_count; rank++) {
        if (is_awake(self, rank)) {
            begin(self->ranks[rank]);
        }
    }
    return rig_finish(self);
}

static double oracle_value(const rig *self, uint64_t step, const char *key)
{
    char text[TEXT_BYTES];
    (void)snprintf(text, sizeof text, "%s.jsonl", self->model);
    FILE *file = fopen(text, "r");
    REQUIRE(file);
    while (step > 0 && fgets(text, sizeof text, file)) {
        step--;
    }
    (void)fclose(file);
    const char *found = strstr(text, key);
    REQUIRE(step == 0 && found);
    return strtod(found + strlen(key), NULL);
}

void rig_follow_oracle(rig *self, unsigned steps)
{
    for (; steps > 0; steps--) {
        REQUIRE_OK(rig_run(self, takt_step_begin), self->errors);
        takt_statistics got;
        takt_statistics_read(self->ranks[0], &got);
        double loss = oracle_value(self, got.steps, "\"loss\":");
        double norm = oracle_value(self, got.steps, "\"grad_norm\":");
        bool follows =
            fabs(got.loss - loss) <= TOLERANCE && fabs(got.grad_norm / norm - 1) <= TOLERANCE;
        if (!follows) {
            printf("    step %u: loss %.9g for %.9g, norm %.9g for %.9g\n", (unsigned)got.steps,
                   got.loss, loss, got.grad_norm, norm);
        }
        CU_ASSERT(follows);
    }
}

uint64_t rig_digest(rig *self)
{
    REQUIRE_OK(rig_run(self, takt_digest_begin), self->errors);
    takt_statistics statistics;
    takt_statistics_read(self->ranks[0], &statistics);
    return statistics.digest;
}

void rig_close(rig *self)
{
    for (uint32_t rank = 0; rank < self->rank_count; rank++) {
        CU_ASSERT(takt_close(self->ranks[rank]));
        self->ranks[rank] = NULL;
    }
    takt_file_data_close(&self->data);
    const char *breach = stand_in_take_breach();
    if (breach[0]) {
        printf("    breach: %s\n", breach);
    }
    CU_ASSERT_STRING_EQUAL(breach, "");
    CU_ASSERT_EQUAL(stand_in_live_objects() + stand_in_blas_reset(), 0);
}

const char *rig_free_address(void)
{
    struct sockaddr_in address = {.sin_family = AF_INET, .sin_addr = {htonl(INADDR_LOOPBACK)}};
    socklen_t bytes = sizeof address;
    int probe = socket(AF_INET, SOCK_STREAM, 0);
    REQUIRE(probe >= 0 && bind(probe, (struct sockaddr *)&address, bytes) == 0 &&
            getsockname(probe, (struct sockaddr *)&address, &bytes) == 0);
    (void)close(probe);
    char *text = test_memory(TEXT_BYTES);
    (void)snprintf(text, TEXT_BYTES, "127.0.0.1:%u", ntohs(address.sin_port));
    return text;
}
