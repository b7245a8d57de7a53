/* A daemon that learns to forecast a sensor, with a model, a data source, a log and a poll loop of
 * its own. It saves on SIGTERM or SIGINT, and goes on from its last save when started again.
 *
 *     cc forecaster.c $(pkg-config --cflags --libs takt) -o forecaster
 *     ./forecaster CHECKPOINT_FOLDER STEPS */
#ifndef _GNU_SOURCE
#define _GNU_SOURCE
#endif
#include <inttypes.h>
#include <poll.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/signalfd.h>
#include <sys/timerfd.h>
#include <unistd.h>

#include <takt.h>

/* ---- The model: a projection of each reading, causal convolutions with ReLU, and a regression
 * ---- */

enum {
    WIDTH = 32,
    LAYERS = 4,
    SEQUENCES = 2,
    LENGTH = 32,
    MICROBATCHES = 2,
    ROWS = SEQUENCES * LENGTH,
    VALUES = ROWS * WIDTH,
    BYTES = VALUES * (int)sizeof(float),
    COLUMN_BYTES = ROWS * (int)sizeof(float),
    PLANE_BYTES = LENGTH * (int)sizeof(float) /* of one sequence */
};

/* pairs[t] = (x[t], x[t - 1]), with zeros before a sequence begins. */
static void run_pair(const void *context, const takt_kernel_call *call)
{
    (void)context;
    float(*pairs)[2][WIDTH] = call->operands[0];
    float(*x)[WIDTH] = call->operands[1];
    for (int t = 0; t < ROWS; t++) {
        for (int i = 0; i < WIDTH; i++) {
            pairs[t][0][i] = x[t][i];
            pairs[t][1][i] = t % LENGTH > 0 ? x[t - 1][i] : 0;
        }
    }
}

static void run_pair_backward(const void *context, const takt_kernel_call *call)
{
    (void)context;
    float(*dx)[WIDTH] = call->operands[0];
    float(*dpairs)[2][WIDTH] = call->operands[1];
    for (int t = 0; t < ROWS; t++) {
        for (int i = 0; i < WIDTH; i++) {
            dx[t][i] = dpairs[t][0][i] + ((t + 1) % LENGTH > 0 ? dpairs[t + 1][1][i] : 0);
        }
    }
}

/* y = x where h is positive, else 0: ReLU if x is h, and its backward pass if x is a gradient. */
static void run_gate(const void *context, const takt_kernel_call *call)
{
    (void)context;
    float *y = call->operands[0];
    const float *x = call->operands[1];
    const float *h = call->operands[2];
    for (int i = 0; i < VALUES; i++) {
        y[i] = h[i] > 0 ? x[i] : 0;
    }
}

/* Adds the forecasts' weighted mean squared error to the loss, and writes its gradient. */
static void run_squared_error(const void *context, const takt_kernel_call *call)
{
    (void)context;
    double *loss = call->operands[0];
    float *dy = call->operands[1];
    const float *y = call->operands[2];
    const float *next = call->operands[3];
    const float *weights = call->operands[4];
    for (int t = 0; t < ROWS; t++) {
        float miss = y[t] - next[t];
        float share = weights[t] / (float)call->learnt_tokens;
        *loss += share * miss * miss;
        dy[t] = 2 * share * miss;
    }
}

static const takt_custom_kernel squared_error = {"squared error", run_squared_error,
                                                 .uses = {{TAKT_ACCESS_UPDATE, sizeof(double)},
                                                          {TAKT_ACCESS_WRITE, COLUMN_BYTES},
                                                          {TAKT_ACCESS_READ, COLUMN_BYTES},
                                                          {TAKT_ACCESS_READ, COLUMN_BYTES},
                                                          {TAKT_ACCESS_READ, COLUMN_BYTES}}};
static const takt_custom_kernel pair = {
    "pair", run_pair, .uses = {{TAKT_ACCESS_WRITE, 2UL * BYTES}, {TAKT_ACCESS_READ, BYTES}}};
static const takt_custom_kernel pair_backward = {
    "pair backward", run_pair_backward,
    .uses = {{TAKT_ACCESS_WRITE, BYTES}, {TAKT_ACCESS_READ, 2UL * BYTES}}};
static const takt_custom_kernel gate = {
    "gate", run_gate,
    .uses = {{TAKT_ACCESS_WRITE, BYTES}, {TAKT_ACCESS_READ, BYTES}, {TAKT_ACCESS_READ, BYTES}}};

#define ADD(pass, ...) takt_layer_add(layer, TAKT_PASS_##pass, &(takt_operation){__VA_ARGS__})

static takt_weight matrix(takt_layer *layer, uint32_t index, uint32_t rows, uint32_t columns)
{
    char name[32];
    (void)snprintf(name, sizeof name, "layer%" PRIu32 ".weight", index);
    return takt_layer_weight(
        layer, &(takt_weight_spec){name, .rows = rows, .columns = columns, .deviation = 0.2F});
}

static void describe_projection(takt_layer *layer)
{
    takt_weight w = matrix(layer, 0, 1, WIDTH);
    takt_tensor x = takt_layer_plane(layer, "readings", PLANE_BYTES);
    takt_flow y = takt_layer_output(layer, BYTES);

    ADD(FORWARD, {TAKT_KERNEL_MATMUL, .matmul = {ROWS, WIDTH, 1}}, {y.value, x, w.value});
    ADD(WEIGHT, {TAKT_KERNEL_MATMUL, .matmul = {1, WIDTH, ROWS, true, .has_addend = true}},
        {w.gradient, x, y.gradient, w.gradient});
}

static void describe_convolution(takt_layer *layer, uint32_t index)
{
    takt_weight w = matrix(layer, index, WIDTH, 2 * WIDTH);
    takt_flow x = takt_layer_input(layer);
    takt_flow y = takt_layer_output(layer, BYTES);
    takt_tensor pairs = takt_layer_buffer(layer, 2UL * BYTES);
    takt_tensor dpairs = takt_layer_buffer(layer, 2UL * BYTES);
    takt_tensor h = takt_layer_buffer(layer, BYTES);
    takt_tensor dh = takt_layer_buffer(layer, BYTES);

    ADD(FORWARD, {TAKT_KERNEL_CUSTOM, .custom = &pair}, {pairs, x.value});
    ADD(FORWARD, {TAKT_KERNEL_MATMUL, .matmul = {ROWS, WIDTH, 2 * WIDTH, .transpose_b = true}},
        {h, pairs, w.value});
    ADD(FORWARD, {TAKT_KERNEL_CUSTOM, .custom = &gate}, {y.value, h, h});

    ADD(INPUT, {TAKT_KERNEL_CUSTOM, .custom = &gate}, {dh, y.gradient, h});
    ADD(INPUT, {TAKT_KERNEL_MATMUL, .matmul = {ROWS, 2 * WIDTH, WIDTH}}, {dpairs, dh, w.value});
    ADD(INPUT, {TAKT_KERNEL_CUSTOM, .custom = &pair_backward}, {x.gradient, dpairs});

    ADD(WEIGHT, {TAKT_KERNEL_MATMUL, .matmul = {WIDTH, 2 * WIDTH, ROWS, true, .has_addend = true}},
        {w.gradient, dh, pairs, w.gradient});
}

static void describe_regression(takt_layer *layer, uint32_t index)
{
    takt_weight w = matrix(layer, index, 1, WIDTH);
    takt_flow x = takt_layer_input(layer);
    takt_tensor next = takt_layer_plane(layer, "next", PLANE_BYTES);
    takt_tensor weights = takt_layer_plane(layer, "loss_weights", PLANE_BYTES);
    takt_tensor y = takt_layer_buffer(layer, COLUMN_BYTES);
    takt_tensor dy = takt_layer_buffer(layer, COLUMN_BYTES);

    ADD(FORWARD, {TAKT_KERNEL_MATMUL, .matmul = {ROWS, 1, WIDTH, .transpose_b = true}},
        {y, x.value, w.value});
    ADD(FORWARD, {TAKT_KERNEL_CUSTOM, .custom = &squared_error},
        {takt_layer_loss(layer), dy, y, next, weights});

    ADD(INPUT, {TAKT_KERNEL_MATMUL, .matmul = {ROWS, WIDTH, 1}}, {x.gradient, dy, w.value});

    ADD(WEIGHT, {TAKT_KERNEL_MATMUL, .matmul = {1, WIDTH, ROWS, true, .has_addend = true}},
        {w.gradient, dy, x.value, w.gradient});
}

static void describe(const void *context, takt_layer *layer, const takt_layer_info *info)
{
    (void)context;
    if (info->index == 0) {
        describe_projection(layer);
    } else if (info->index < LAYERS - 1) {
        describe_convolution(layer, info->index);
    } else {
        describe_regression(layer, info->index);
    }
}

/* ---- The daemon ---- */

typedef struct forecaster {
    takt_runtime *runtime;
    int signals;
    int sensor;     /* a timer stands in for it: one microbatch of readings each millisecond */
    uint64_t ready; /* microbatches that have arrived and were not taken yet */
    takt_error error;
} forecaster;

/* The sensor swings, so one reading alone does not tell the next, and two do. */
static float reading(uint64_t number)
{
    return (float)takt_sin(0.7 * (double)(number % 1000000));
}

/* The cursor counts readings. Checkpoints keep it, so a restart goes on with the next one. */
static takt_status read_batch(void *context, const takt_batch *batch, takt_error *error)
{
    (void)error;
    forecaster *self = context;
    if (self->ready == 0) {
        return TAKT_PENDING;
    }
    self->ready--;
    uint64_t number = 0;
    memcpy(&number, batch->cursor, sizeof number);
    float *readings = takt_batch_plane(batch, "readings", PLANE_BYTES);
    float *next = takt_batch_plane(batch, "next", PLANE_BYTES);
    float *weights = takt_batch_plane(batch, "loss_weights", PLANE_BYTES);
    for (uint32_t t = 0; readings && next && weights && t < batch->sequences * LENGTH; t++) {
        readings[t] = reading(number + t);
        next[t] = reading(number + t + 1);
        weights[t] = t % LENGTH > 0 ? 1 : 0; /* the first of a sequence has no reading before it */
    }
    number += (uint64_t)batch->sequences * LENGTH;
    memcpy(batch->cursor, &number, sizeof number);
    return TAKT_OK;
}

/* In the form that systemd's journal reads, with a syslog priority. */
static void write_log(void *context, takt_log_level level, const char *line)
{
    (void)fprintf(context, "<%d>forecaster: %s\n", level == TAKT_LOG_INFO ? 6 : 5, line);
}

/* Serves the daemon's descriptors and takt's, until the task that was begun ends. */
static takt_status serve(forecaster *self)
{
    takt_status status;
    while ((status = takt_tick(self->runtime, &self->error)) == TAKT_PENDING) {
        struct pollfd watched[] = {{self->signals, POLLIN, 0},
                                   {self->sensor, POLLIN, 0},
                                   {takt_descriptor(self->runtime), POLLIN, 0}};
        (void)poll(watched, 3, -1);
        struct signalfd_siginfo caught;
        if (watched[0].revents && read(self->signals, &caught, sizeof caught) > 0) {
            takt_stop(self->runtime);
        }
        uint64_t arrived = 0;
        if (watched[1].revents && read(self->sensor, &arrived, sizeof arrived) > 0) {
            self->ready += arrived;
        }
    }
    return status;
}

static bool open_descriptors(forecaster *self)
{
    sigset_t stops;
    (void)sigemptyset(&stops);
    (void)sigaddset(&stops, SIGTERM);
    (void)sigaddset(&stops, SIGINT);
    (void)sigprocmask(SIG_BLOCK, &stops, NULL);
    self->signals = signalfd(-1, &stops, SFD_CLOEXEC);
    self->sensor = timerfd_create(CLOCK_MONOTONIC, TFD_CLOEXEC);
    struct itimerspec pace = {{.tv_nsec = 1000000}, {.tv_nsec = 1000000}};
    return self->signals >= 0 && timerfd_settime(self->sensor, 0, &pace, NULL) == 0;
}

static takt_status start(forecaster *self, const char *checkpoint_folder)
{
    static _Alignas(TAKT_ARENA_ALIGNMENT) unsigned char arena[16 << 20];
    static unsigned char scratch[32 << 20];

    takt_config config = takt_config_default();
    config.model = (takt_model){.layer_count = LAYERS, .describe = describe};
    config.sequence_length = LENGTH;
    config.microbatch_size = SEQUENCES;
    config.microbatch_count = MICROBATCHES;
    config.recipe.learning_rate = 1e-2;
    config.checkpoint_folder = checkpoint_folder;
    config.checkpoint_every_steps = 100;
    config.data = (takt_data){read_batch, self, "the sensor", .identity = "a swing"};
    config.log = (takt_log){write_log, stderr};

    takt_plan *plan = NULL;
    takt_status status = takt_compile(&plan, &config, scratch, sizeof scratch, &self->error);
    if (status == TAKT_OK) {
        takt_place place = {.memory = arena, .memory_bytes = sizeof arena};
        status = takt_init(&self->runtime, plan, &place, &self->error);
    }
    if (status == TAKT_OK) {
        takt_start from = {.resume = true, .scratch = scratch, .scratch_bytes = sizeof scratch};
        takt_load_begin(self->runtime, &from);
        status = serve(self);
    }
    return status;
}

static takt_status train(forecaster *self, uint64_t last_step)
{
    takt_statistics figures;
    takt_statistics_read(self->runtime, &figures);
    takt_status status = TAKT_OK;
    while (status == TAKT_OK && figures.steps < last_step) {
        takt_step_begin(self->runtime);
        if ((status = serve(self)) == TAKT_OK) {
            takt_statistics_read(self->runtime, &figures);
            printf("step %" PRIu64 ": loss %.4f\n", figures.steps, figures.loss);
            (void)fflush(stdout);
        }
    }
    if (status != TAKT_OK && status != TAKT_STOPPED) {
        return status;
    }
    takt_save_begin(self->runtime);
    if ((status = serve(self)) == TAKT_OK) {
        takt_statistics_read(self->runtime, &figures);
        printf("saved step %" PRIu64 ", digest %016" PRIx64 "\n", figures.steps, figures.digest);
    }
    return status;
}

int main(int count, char **arguments)
{
    forecaster self = {0};
    uint64_t last_step = count == 3 ? strtoull(arguments[2], NULL, 10) : 0;
    if (last_step == 0) {
        (void)fprintf(stderr, "usage: forecaster CHECKPOINT_FOLDER STEPS\n");
        return 2;
    }
    if (!open_descriptors(&self)) {
        perror("forecaster");
        return 1;
    }
    takt_status status = start(&self, arguments[1]);
    if (status == TAKT_OK) {
        status = train(&self, last_step);
    }
    if (status != TAKT_OK) {
        (void)fprintf(stderr, "<3>forecaster: %s\n", self.error.message);
    }
    takt_close(self.runtime);
    return status != TAKT_OK;
}
