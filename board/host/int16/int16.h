/* Products in exact 16-bit integers, with the same bits on every CPU. docs/kernels.md defines them,
 * and board/quantised.h has the words used here. */
#ifndef TAKT_BOARD_HOST_INT16_INT16_H
#define TAKT_BOARD_HOST_INT16_INT16_H

#include "board/host/int16/layout.h"
#include "board/host/kernels/work.h"

enum {
    LARGEST_TERM = 16383, /* so that two can be added in 16 bits */
    LARGEST_NORM = 46000  /* so that a run's sum fits 32 bits */
};

/* The CPU must have the instructions. The first trades multiplications for additions, which pays
 * where those have pipes of their own, and the second does not. */
void takt_int16_run_avx512vnni_mixed(const takt_work *work);
void takt_int16_run_avx512vnni_plain(const takt_work *work);
void takt_int16_run_avx512(const takt_work *work);
void takt_int16_run_avxvnni(const takt_work *work);
void takt_int16_run_avx2(const takt_work *work);
void takt_int16_run_neon(const takt_work *work);
void takt_int16_run_portable(const takt_work *work);

#endif
