/* The host: the block lies in the arena, and the CPU runs the kernels. */
#include "board/host/driver.h"

#include <string.h>

#include "arena/poison.h"
#include "board/host/kernels/kernels.h"
#include "takt_features.h"

struct takt_driver {
    unsigned char *block;
    takt_host_kernels kernels;
};

bool takt_board_has_device(void)
{
    return false;
}

void takt_board_measure_device(takt_arena *device, const takt_board_needs *needs)
{
    (void)device;
    (void)needs;
}

bool takt_board_has_kernel(const takt_kernel *kernel)
{
    return TAKT_WITH_EXPERTS || kernel->kind < TAKT_KERNEL_GROUPED ||
           kernel->kind > TAKT_KERNEL_BALANCE;
}

takt_machine_speeds takt_board_speeds(const char *isa)
{
    return takt_host_speeds(isa);
}

uint64_t takt_board_cost_ns(const takt_kernel *kernel, uint32_t threads)
{
    return takt_kernel_cost_ns(kernel, threads);
}

uint64_t takt_board_workspace_bytes(const takt_kernel *kernel, uint32_t threads)
{
    return takt_host_workspace_bytes(kernel, threads);
}

takt_driver *takt_driver_reserve(takt_arena *arena, const takt_board_needs *needs)
{
    takt_driver laid = {
        .block =
            takt_arena_take(arena, TAKT_PURPOSE_PACKING, needs->block_bytes, TAKT_ARENA_ALIGNMENT),
    };
    takt_driver *driver = takt_arena_array(arena, TAKT_PURPOSE_RUNTIME, 1, sizeof *driver);
    takt_host_kernels_reserve(&laid.kernels, arena, needs->threads, needs->workspace_bytes);
    return driver ? memcpy(driver, &laid, sizeof laid) : NULL;
}

takt_status takt_driver_open(takt_driver *driver, const takt_board_settings *settings,
                             takt_error *error)
{
    return takt_host_kernels_open(&driver->kernels, settings->isa, settings->dtype, error);
}

void takt_driver_close(takt_driver *driver)
{
    takt_host_kernels_close(&driver->kernels);
}

unsigned char *takt_driver_block(const takt_driver *driver)
{
    return driver->block;
}

const char *takt_driver_isa(const takt_driver *driver)
{
    return driver->kernels.isa;
}

takt_status takt_driver_upload(takt_driver *driver, void *target, const void *source,
                               uint64_t bytes, takt_error *error)
{
    (void)driver, (void)error;
    takt_unpoison(target, bytes);
    memcpy(target, source, bytes);
    return TAKT_OK;
}

takt_status takt_driver_download(takt_driver *driver, void *target, const void *source,
                                 uint64_t bytes, takt_error *error)
{
    return takt_driver_upload(driver, target, source, bytes, error);
}

takt_status takt_driver_run(takt_driver *driver, const takt_kernel *kernel,
                            const takt_board_call *call, takt_error *error)
{
    (void)error;
    takt_host_kernels_run(&driver->kernels, kernel, call);
    return TAKT_OK;
}
