/* The stand-in for cuBLAS, whose other functions cublas_v2.h declares. */
#ifndef TAKT_TEST_CUDA_BLAS_H
#define TAKT_TEST_CUDA_BLAS_H

#include <math.h>
#include <stdint.h>
#include <string.h>

/* Forgets every handle, and returns how many had not been destroyed. */
unsigned stand_in_blas_reset(void);

/* To the nearest value of bf16, and a tie to the even one. */
static inline uint16_t stand_in_round(float value)
{
    uint32_t bits = 0;
    memcpy(&bits, &value, sizeof bits);
    return isnan(value) ? 0x7fff : (uint16_t)((bits + 0x7fff + (bits >> 16 & 1)) >> 16);
}

#endif
