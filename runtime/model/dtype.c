#include "runtime/model/dtype.h"

#include "arena/status.h"
#include "board/board.h"

double takt_dtype_gain(takt_dtype dtype, const char *isa)
{
    takt_machine_speeds speeds = takt_board_speeds(isa);
    const uint32_t *products = speeds.flops_per_ns[TAKT_ARITHMETIC_PRODUCT];
    bool built = dtype == TAKT_DTYPE_FP32 || (dtype == TAKT_DTYPE_BF16 && TAKT_WITH_BF16) ||
                 (dtype == TAKT_DTYPE_INT16 && TAKT_WITH_INT16);
    return built ? (double)products[dtype] / products[TAKT_DTYPE_FP32] : 0;
}

takt_dtype takt_dtype_fastest(const char *isa)
{
    return takt_dtype_gain(TAKT_DTYPE_INT16, isa) > 1 ? TAKT_DTYPE_INT16 : TAKT_DTYPE_FP32;
}

void takt_dtype_advise(const takt_config *config)
{
    if (config->dtype != TAKT_DTYPE_BF16 || takt_dtype_gain(config->dtype, config->isa) > 1) {
        return;
    }
    takt_log_format(&config->log, TAKT_LOG_NOTICE,
                    "--dtype bf16 gains no speed with this CPU's instructions; %s",
                    takt_named(takt_dtype_fastest(config->isa) == TAKT_DTYPE_INT16
                                   ? "--dtype int16 is faster, and more precise"
                                   : "nor does --dtype int16 here, so fp32 is the fastest")
                        .text);
}
