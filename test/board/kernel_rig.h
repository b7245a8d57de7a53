/* Runs kernels on test data, in memory that shows any access outside their operands. */
#ifndef TAKT_TEST_BOARD_KERNEL_RIG_H
#define TAKT_TEST_BOARD_KERNEL_RIG_H

#include "board/host/kernels/kernels.h"
#include "runtime/app/cli/validate/kernel_cases.h"

/* Besides the names that takt_host_kernels_open takes. */
#define TEST_BASELINE "portable baseline"
#define TEST_STAND_IN "avx512 stand-in"
#define TEST_VNNI_PLAIN "avx512vnni plain"
#define TEST_VNNI_MIXED "avx512vnni mixed"
void test_run_portable_baseline(const struct takt_work *work);
void test_run_avx512_stand_in(const struct takt_work *work);

bool kernel_rig_has(const char *isa);

/* The case as it is after the run. Fails the test if the kernel wrote what it should not. */
kernel_case kernel_rig_run(const kernel_case *before, const char *isa, uint32_t threads);

#endif
