/* The part of a port that is yours. As it stands, a mapping plays the device's memory and the CPU
 * runs the kernels, so replace one thing at a time and keep `make conformance` passing. */
#include "board/host/driver.h"

#include <errno.h>
#include <string.h>
#include <sys/mman.h>

#include "board/host/kernels/kernels.h"

struct takt_driver {
    unsigned char *block; /* on the device, once it is open */
    uint64_t block_bytes;
    takt_host_kernels kernels;
};

/* The planner asks the first five, on any machine, so they must not touch the device. */

bool takt_board_has_device(void)
{
    return true;
}

void takt_board_measure_device(takt_arena *device, const takt_board_needs *needs)
{
    (void)takt_arena_take(device, TAKT_PURPOSE_PACKING, needs->block_bytes, TAKT_ARENA_ALIGNMENT);
}

/* Yours: false for the kinds that you have yet to write. A custom kernel needs the CPU. */
bool takt_board_has_kernel(const takt_kernel *kernel)
{
    return kernel->kind != TAKT_KERNEL_CUSTOM;
}

/* Yours: the device's speeds. */
takt_machine_speeds takt_board_speeds(const char *isa)
{
    return takt_host_speeds(isa);
}

/* Yours: takt_kernel_time_ns with the device's speeds, and the time of a launch. */
uint64_t takt_board_cost_ns(const takt_kernel *kernel, uint32_t threads)
{
    return takt_kernel_cost_ns(kernel, threads);
}

/* Yours: the scratch memory of your kernel. The largest comes back as needs->workspace_bytes. */
uint64_t takt_board_workspace_bytes(const takt_kernel *kernel, uint32_t threads)
{
    return takt_host_workspace_bytes(kernel, threads);
}

takt_driver *takt_driver_reserve(takt_arena *arena, const takt_board_needs *needs)
{
    takt_driver laid = {.block_bytes = takt_max(needs->block_bytes, 1)};
    takt_driver *driver = takt_arena_array(arena, TAKT_PURPOSE_RUNTIME, 1, sizeof *driver);
    takt_host_kernels_reserve(&laid.kernels, arena, needs->threads, needs->workspace_bytes);
    return driver ? memcpy(driver, &laid, sizeof laid) : NULL;
}

/* Yours: open device `settings->device + settings->local_rank`, and get the block from it.
 * Refuse a dtype that it lacks with TAKT_INVALID. */
takt_status takt_driver_open(takt_driver *driver, const takt_board_settings *settings,
                             takt_error *error)
{
    void *block = mmap(NULL, driver->block_bytes, PROT_READ | PROT_WRITE,
                       MAP_PRIVATE | MAP_ANONYMOUS | MAP_POPULATE, -1, 0);
    if (block == MAP_FAILED) {
        return takt_fail(error, TAKT_SYSTEM, "cannot get %s of the device: %s; lower --memory",
                         takt_words_bytes(driver->block_bytes).text, takt_words_errno(errno).text);
    }
    driver->block = block;
    return takt_host_kernels_open(&driver->kernels, settings->isa, settings->dtype, error);
}

void takt_driver_close(takt_driver *driver)
{
    takt_host_kernels_close(&driver->kernels);
    if (driver->block) {
        (void)munmap(driver->block, driver->block_bytes);
    }
}

unsigned char *takt_driver_block(const takt_driver *driver)
{
    return driver->block;
}

const char *takt_driver_isa(const takt_driver *driver)
{
    (void)driver;
    return "blank";
}

/* Yours: both copies. */
takt_status takt_driver_upload(takt_driver *driver, void *target, const void *source,
                               uint64_t bytes, takt_error *error)
{
    (void)driver, (void)error;
    memcpy(target, source, bytes);
    return TAKT_OK;
}

takt_status takt_driver_download(takt_driver *driver, void *target, const void *source,
                                 uint64_t bytes, takt_error *error)
{
    (void)driver, (void)error;
    memcpy(target, source, bytes);
    return TAKT_OK;
}

/* Yours: switch on kernel->kind. takt_kernel.h defines each kind and its operands. */
takt_status takt_driver_run(takt_driver *driver, const takt_kernel *kernel,
                            const takt_board_call *call, takt_error *error)
{
    (void)error;
    takt_host_kernels_run(&driver->kernels, kernel, call);
    return TAKT_OK;
}
