/* A run's measured costs, as the JSON that the planner takes. */
#include <inttypes.h>

#include "board/board.h"
#include "runtime/report/report.h"
#include "runtime/tasks/view.h"

static void write_rates(const takt_meter *meter, takt_text *text)
{
    const takt_timing *link = &meter->fastest_transfer;
    const takt_timing *reads = &meter->reads;
    uint64_t latency = takt_min(meter->shares.least_ns, link->ns);
    const struct {
        uint64_t count, ns;
    } rates[TAKT_RATE_COUNT] = {
        [TAKT_RATE_LINK_LATENCY] = {link->count, latency},
        [TAKT_RATE_LINK] = {link->count, takt_per_mebibyte(link->ns - latency, link->bytes)},
        [TAKT_RATE_DISK_LATENCY] = {reads->count, reads->least_ns},
        [TAKT_RATE_DISK_WRITE] = {meter->writes.count,
                                  takt_per_mebibyte(meter->writes.ns, meter->writes.bytes)},
        [TAKT_RATE_DISK_READ] = {reads->count,
                                 takt_per_mebibyte(reads->ns - reads->count * reads->least_ns,
                                                   reads->bytes)},
        [TAKT_RATE_SWEEP] = {meter->sweeps.count,
                             takt_per_mebibyte(meter->sweeps.ns, meter->sweeps.bytes)},
        [TAKT_RATE_UPDATE] = {meter->updates.count,
                              takt_per_mebibyte(meter->updates.ns, meter->updates.bytes)},
    };
    const char *separator = "";
    takt_text_format(text, "  \"rates\": {");
    for (unsigned rate = 0; rate < TAKT_RATE_COUNT; rate++) {
        if (rates[rate].count > 0) {
            takt_text_format(text, "%s\n    \"%s\": %" PRIu64, separator,
                             takt_rate_key((takt_rate)rate), rates[rate].ns);
            separator = ",";
        }
    }
    takt_text_format(text, "\n  },\n");
}

takt_status takt_profile_write(const takt_runtime *runtime, const takt_sink *sink,
                               takt_error *error)
{
    takt_runtime_view view = takt_runtime_look(runtime);
    const takt_meter *meter = view.meter;
    if (!meter) {
        return takt_fail(error, TAKT_INVALID, "a profile needs the jobs' times; set config.trace");
    }
    if (meter->steps < 2) {
        return takt_fail(error, TAKT_INVALID,
                         "a profile leaves out the first step; use --steps 2 or more");
    }
    takt_text text = takt_report_text(sink);
    takt_text_format(&text,
                     "{\n  \"format\": \"" TAKT_COSTS_FORMAT "\",\n  \"version\": %d,\n"
                     "  \"threads\": %u,\n  \"steps\": %" PRIu64 ",\n",
                     TAKT_COSTS_VERSION, view.config->threads, meter->steps - 1);
    write_rates(meter, &text);
    takt_text_format(&text, "  \"kernels\": [");
    for (uint32_t i = 0; i < meter->kernel_count; i++) {
        const takt_timing *total = &meter->kernels[i].total;
        const takt_kernel *kernel = &view.program->kernels[meter->kernels[i].operation];
        takt_text_format(&text, "%s\n    {\"name\": ", i ? "," : "");
        takt_text_json(&text, takt_kernel_name(kernel));
        takt_text_format(
            &text, ", \"shape\": \"%s\", \"ns\": %" PRIu64 ", \"nominal_ns\": %" PRIu64 "}",
            takt_kernel_shape(kernel).text,
            takt_scale(total->ns / total->count, meter->slowest_paces + 1, meter->own_paces + 1),
            takt_board_cost_ns(kernel, view.config->threads));
    }
    takt_text_format(&text, "\n  ]\n}\n");
    takt_text_flush(&text);
    return TAKT_OK;
}
