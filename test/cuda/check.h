/* The parts of check_kernels, which runs on a real GPU or on the stand-ins alike. */
#ifndef TAKT_TEST_CUDA_CHECK_H
#define TAKT_TEST_CUDA_CHECK_H

#include "test/board/kernel_rig.h"
#include "test/support/basics.h"

/* Frees all that test_memory has given. */
void check_release_memory(void);

/* Each of these ends the program with a message when CUDA fails. */
void check_open_device(void);
void check_close_device(void);

/* The case as it is after a run, which must write only its outputs. `shifted` operands lie
 * between bands of NaN, at addresses as badly aligned as their types allow. Otherwise each fills
 * an allocation exactly, so that compute-sanitizer sees any access outside it. */
kernel_case check_run(const kernel_case *before, bool shifted);

/* The median of several batches of runs. */
double check_seconds(const kernel_case *test);

/* Number `index` of a kind's awkward cases; false once there are no more. */
bool check_awkward_case(takt_kernel_kind kind, unsigned index, uint64_t *state, kernel_case *test);

/* Likewise, at the sizes of a model of a billion parameters. */
bool check_model_case(takt_kernel_kind kind, unsigned index, uint64_t *state, kernel_case *test);

/* Compares a plain case in bf16 with a form of it that has some operands halved. *tried is that
 * form, or all zero if it should be fused and there is none such. Both change the case's inputs. */
bool check_form(kernel_case plain, bool fused, uint64_t *state, kernel_case *tried);

/* The same for a count of its rows, with NaN in the others. */
bool check_counted(kernel_case plain, uint64_t *state);

#endif
