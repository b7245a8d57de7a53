/* Replaces nominal costs by measured ones. A measurement counts as a ratio to its nominal cost, so
 * it also serves kernels that the measuring rank did not run, and other shapes and threads. */
#include "runtime/model/costs.h"

#include <inttypes.h>
#include <stdio.h>
#include <string.h>

#include "arena/mix.h"
#include "board/board.h"
#include "io/format/json.h"

enum {
    MOST_JSON_BYTES = 1 << 18,
    JSON_SCRATCH_PER_BYTE = 32,
    DEVICE_COPY_LATENCY_NS = 15000,
    DEVICE_COPY_NS_PER_MIB = 50000
};

/* Eighteen minutes for one kernel or one mebibyte, which keeps a step's sum far from overflow. */
#define MOST_NS ((uint64_t)1 << 40)

typedef struct ratio {
    uint64_t ns, nominal_ns;
} ratio;

typedef struct measurement {
    uint64_t name, signature; /* hashes */
    ratio ratio;
} measurement;

/* The disk is taken to be slow beside the nominal core. A plan for too slow a disk loses a little
 * on a fast one, and a plan for too fast a disk loses a lot on a slow one. The nominal device is a
 * GPU of the A100's class, where a call on a non-blocking communicator takes 100 to 200 us. */
static const struct {
    char key[24];
    uint32_t host_ns, device_ns;
} rate_table[TAKT_RATE_COUNT] = {
    [TAKT_RATE_LINK_LATENCY] = {"link_latency_ns", 20000, 150000},
    [TAKT_RATE_LINK] = {"link_ns_per_mib", 200000, 10000},
    [TAKT_RATE_DISK_LATENCY] = {"disk_latency_ns", 100000, 100000},
    [TAKT_RATE_DISK_WRITE] = {"disk_write_ns_per_mib", 2500000, 2500000},
    [TAKT_RATE_DISK_READ] = {"disk_read_ns_per_mib", 1500000, 1500000},
    [TAKT_RATE_SWEEP] = {"sweep_ns_per_mib", 50000, 900},
    [TAKT_RATE_UPDATE] = {"update_ns_per_mib", 300000, 5700},
};

uint64_t takt_rate_nominal_ns(takt_rate rate)
{
    return takt_board_has_device() ? rate_table[rate].device_ns : rate_table[rate].host_ns;
}

const char *takt_rate_key(takt_rate rate)
{
    return rate_table[rate].key;
}

takt_words takt_kernel_shape(const takt_kernel *kernel)
{
    takt_words words;
    if (kernel->kind == TAKT_KERNEL_MATMUL || kernel->kind == TAKT_KERNEL_QUANTISE) {
        /* A capital is for an operand that was quantised ahead. */
        static const char letters[] = "ntNT";
        (void)snprintf(words.text, sizeof words.text, "%ux%ux%u %c%c%s", kernel->matmul.m,
                       kernel->matmul.n, kernel->matmul.k,
                       letters[kernel->matmul.transpose_a + 2 * kernel->matmul.quantised_a],
                       letters[kernel->matmul.transpose_b + 2 * kernel->matmul.quantised_b],
                       kernel->matmul.has_addend ? " add"
                       : kernel->matmul.edge     ? " edge"
                                                 : "");
        return words;
    }
    takt_operand_use uses[TAKT_KERNEL_OPERANDS];
    (void)takt_kernel_uses(kernel, uses);
    uint64_t bytes = 0;
    for (unsigned i = 0; i < TAKT_KERNEL_OPERANDS; i++) {
        bytes = takt_size_add(bytes, uses[i].bytes);
    }
    (void)snprintf(words.text, sizeof words.text, "%" PRIu64 " flops %" PRIu64 " bytes",
                   takt_kernel_flops(kernel), bytes);
    return words;
}

uint64_t takt_kernel_signature(const char *name, const char *shape)
{
    return takt_mix_text(takt_mix(takt_mix_text(0, name)), shape);
}

static takt_status read_time(takt_json object, const char *key, uint64_t least, uint64_t *ns,
                             takt_error *error)
{
    takt_json value = takt_json_member(object, key);
    if (!takt_json_unsigned(value, ns) || *ns < least || *ns > MOST_NS) {
        return takt_fail(error, TAKT_INVALID,
                         "\"%s\" is %s, and must be a whole number from %" PRIu64 " to %" PRIu64,
                         key, value.kind ? takt_json_words(value).text : "missing", least, MOST_NS);
    }
    return TAKT_OK;
}

static takt_status read_measurement(takt_json item, measurement *read, takt_error *error)
{
    char name[256];
    takt_words shape;
    if (takt_json_member(item, "name").kind != TAKT_JSON_STRING ||
        !takt_json_string(takt_json_member(item, "shape"), shape.text, sizeof shape.text)) {
        return takt_fail(error, TAKT_INVALID, "the kernel %s lacks a \"name\" or a \"shape\"",
                         takt_json_words(item).text);
    }
    /* A name that is cut matches no kernel, and still counts towards the overall ratio. */
    (void)takt_json_string(takt_json_member(item, "name"), name, sizeof name);
    read->name = takt_mix_text(0, name);
    read->signature = takt_kernel_signature(name, shape.text);
    takt_status status = read_time(item, "ns", 0, &read->ratio.ns, error);
    return status == TAKT_OK ? read_time(item, "nominal_ns", 1, &read->ratio.nominal_ns, error)
                             : status;
}

/* By the same kernel, else by those of its name, else by all. */
static ratio ratio_for(const takt_kernel *kernel, const measurement *measured, uint32_t count)
{
    uint64_t name = takt_mix_text(0, takt_kernel_name(kernel));
    uint64_t signature =
        takt_kernel_signature(takt_kernel_name(kernel), takt_kernel_shape(kernel).text);
    ratio by_name = {0};
    ratio by_all = {0};
    for (uint32_t i = 0; i < count; i++) {
        if (measured[i].signature == signature) {
            return measured[i].ratio;
        }
        ratio *sum = measured[i].name == name ? &by_name : &by_all;
        sum->ns += measured[i].ratio.ns;
        sum->nominal_ns += measured[i].ratio.nominal_ns;
    }
    return by_name.nominal_ns ? by_name : count ? by_all : (ratio){1, 1};
}

static takt_status read_kernels(takt_json list, takt_description *description, takt_error *error)
{
    if (list.kind != TAKT_JSON_ARRAY || list.count > TAKT_COSTS_KERNELS) {
        return takt_fail(error, TAKT_INVALID, "\"kernels\" must be a list of at most %d",
                         TAKT_COSTS_KERNELS);
    }
    measurement measured[TAKT_COSTS_KERNELS];
    uint32_t count = 0;
    for (takt_json item = takt_json_first(list); count < list.count; item = takt_json_next(item)) {
        takt_status status = read_measurement(item, &measured[count++], error);
        if (status != TAKT_OK) {
            return status;
        }
    }
    takt_graph *graph = &description->graph;
    for (uint32_t i = 0; i < graph->operation_count; i++) {
        ratio by = ratio_for(&description->kernels[i], measured, count);
        uint64_t cost = takt_scale(graph->operations[i].cost, by.ns, by.nominal_ns);
        graph->operations[i].cost = takt_max(takt_min(cost, MOST_NS), 1);
    }
    takt_graph_analyze(graph);
    return TAKT_OK;
}

static takt_status check_format(takt_json root, takt_error *error)
{
    uint32_t version = 0;
    if (!takt_json_equals(takt_json_member(root, "format"), TAKT_COSTS_FORMAT) ||
        !takt_json_unsigned32(takt_json_member(root, "version"), &version)) {
        return takt_fail(error, TAKT_INVALID,
                         "it lacks \"format\": \"" TAKT_COSTS_FORMAT "\" or a \"version\"");
    }
    if (version != TAKT_COSTS_VERSION) {
        return takt_fail(error, TAKT_INVALID, "its version is %u, and this takt reads version %d",
                         version, TAKT_COSTS_VERSION);
    }
    if (takt_json_member(root, "rates").kind != TAKT_JSON_OBJECT) {
        return takt_fail(error, TAKT_INVALID, "\"rates\" must be an object");
    }
    return TAKT_OK;
}

static takt_status read_costs(const char *text, takt_description *description, takt_arena *scratch,
                              uint64_t *rates, takt_error *error)
{
    size_t bytes = strnlen(text, MOST_JSON_BYTES + 1);
    if (bytes > MOST_JSON_BYTES) {
        return takt_fail(error, TAKT_INVALID, "it is longer than %d bytes", MOST_JSON_BYTES);
    }
    takt_json root = {0};
    takt_status status = takt_json_parse(text, bytes, scratch, &root, error);
    if (status == TAKT_OK) {
        status = check_format(root, error);
    }
    takt_json given = takt_json_member(root, "rates");
    for (unsigned rate = 0; status == TAKT_OK && rate < TAKT_RATE_COUNT; rate++) {
        if (takt_json_is_set(takt_json_member(given, rate_table[rate].key))) {
            status = read_time(given, rate_table[rate].key, 0, &rates[rate], error);
        }
    }
    return status == TAKT_OK ? read_kernels(takt_json_member(root, "kernels"), description, error)
                             : status;
}

takt_machine_speeds takt_costs_speeds(const takt_config *config)
{
    takt_machine_speeds speeds = takt_nominal_core();
    takt_machine_speeds here = takt_board_has_device() ? speeds : takt_board_speeds(config->isa);
    for (unsigned kind = 0; kind < TAKT_ARITHMETIC_KINDS; kind++) {
        uint32_t *rates = speeds.flops_per_ns[kind];
        for (unsigned dtype = TAKT_DTYPE_FP32 + 1; dtype < TAKT_DTYPE_COUNT; dtype++) {
            rates[dtype] =
                (uint32_t)takt_scale(rates[TAKT_DTYPE_FP32], here.flops_per_ns[kind][dtype],
                                     here.flops_per_ns[kind][TAKT_DTYPE_FP32]);
        }
    }
    return speeds;
}

uint64_t takt_cost_at(const takt_machine_speeds *speeds, const takt_kernel *kernel, uint64_t cost)
{
    takt_machine_speeds nominal = takt_nominal_core();
    return takt_max(takt_scale(cost, takt_kernel_time_ns(kernel, speeds) + 1,
                               takt_kernel_time_ns(kernel, &nominal) + 1),
                    1);
}

bool takt_costs_follow_isa(const takt_config *config)
{
    return !config->costs_json && config->dtype != TAKT_DTYPE_FP32 && config->isa &&
           strcmp(config->isa, "auto") != 0 &&
           (uint64_t)config->pp * config->dp * config->tp * config->sp == 1;
}

static void follow_isa(takt_description *description, const takt_config *config)
{
    takt_machine_speeds speeds = takt_costs_speeds(config);
    takt_graph *graph = &description->graph;
    for (uint32_t i = 0; i < graph->operation_count; i++) {
        const takt_kernel *kernel = &description->kernels[i];
        if (!graph->operations[i].collective) {
            graph->operations[i].cost =
                takt_cost_at(&speeds, kernel, takt_board_cost_ns(kernel, config->threads));
        }
    }
    takt_graph_analyze(graph);
}

takt_status takt_costs_apply(takt_description *description, const takt_config *config,
                             takt_arena *scratch, takt_rates *rates, takt_error *error)
{
    uint64_t ns[TAKT_RATE_COUNT];
    for (unsigned rate = 0; rate < TAKT_RATE_COUNT; rate++) {
        ns[rate] = takt_rate_nominal_ns(rate);
    }
    if (takt_costs_follow_isa(config)) {
        follow_isa(description, config);
    }
    uint64_t mark = scratch->used;
    takt_status status = config->costs_json
                             ? read_costs(config->costs_json, description, scratch, ns, error)
                             : TAKT_OK;
    takt_arena_rewind(scratch, mark);
    if (status == TAKT_INVALID) {
        takt_error_prefix(error, "--costs: ");
        takt_error_append(error, "; make the file anew with 'takt profile'");
    }
    *rates = (takt_rates){
        .link_latency = ns[TAKT_RATE_LINK_LATENCY],
        .link = ns[TAKT_RATE_LINK],
        .disk_latency = ns[TAKT_RATE_DISK_LATENCY],
        .disk_write = ns[TAKT_RATE_DISK_WRITE],
        .disk_read = ns[TAKT_RATE_DISK_READ],
        .sweep = ns[TAKT_RATE_SWEEP],
        .update = ns[TAKT_RATE_UPDATE],
        .copy = takt_board_has_device() ? DEVICE_COPY_NS_PER_MIB : 0,
        .copy_latency = DEVICE_COPY_LATENCY_NS,
    };
    return status;
}

uint64_t takt_costs_scratch_bytes(const takt_config *config)
{
    size_t bytes = config->costs_json ? strnlen(config->costs_json, MOST_JSON_BYTES) : 0;
    return (bytes + 8) * JSON_SCRATCH_PER_BYTE + TAKT_BLOCK_OVERHEAD;
}
