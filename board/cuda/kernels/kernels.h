/* Enqueues kernels on a CUDA stream; docs/cuda-kernels.md gives the methods. One thread at a time
 * uses a set, with the stream's device current. No call waits for the stream, except close. */
#ifndef TAKT_BOARD_CUDA_KERNELS_KERNELS_H
#define TAKT_BOARD_CUDA_KERNELS_KERNELS_H

#include "board/cuda/kernels/launch.h"

bool takt_cuda_has_kernel(const takt_kernel *kernel);

/* Follows from the kernel alone, so it needs no device and all machines agree. It saturates. */
uint64_t takt_cuda_workspace_bytes(const takt_kernel *kernel);

/* Makes the cuBLAS handle and loads every kernel of takt's own. cuBLAS loads its kernels on first
 * use, so enqueue each product once before the first step. */
takt_status takt_cuda_kernels_open(takt_cuda_kernels *kernels, takt_error *error);

/* The kernel must be one that takt_kernel_uses accepts; one that it lacks is TAKT_INVALID. Neither
 * it nor the call is needed afterwards. A failure of CUDA or cuBLAS is TAKT_SYSTEM. */
takt_status takt_cuda_kernels_enqueue(takt_cuda_kernels *kernels, const takt_kernel *kernel,
                                      const takt_board_call *call, takt_error *error);

/* Up to CUDA_MOST_TILES of the norm or of the optimizer. The kernel and the call are the first's.
 */
takt_status takt_cuda_kernels_enqueue_tiles(takt_cuda_kernels *kernels, const takt_kernel *kernel,
                                            const takt_board_call *call,
                                            const takt_cuda_tile *tiles, uint32_t count,
                                            takt_error *error);

/* May wait for the whole device. Safe on kernels that are zeroed, closed or failed to open. */
void takt_cuda_kernels_close(takt_cuda_kernels *kernels);

#endif
