/* The stand-in for cuBLAS, whose other functions cublas_v2.h declares. */
#ifndef TAKT_TEST_CUDA_BLAS_H
#define TAKT_TEST_CUDA_BLAS_H

/* Forgets every handle, and returns how many had not been destroyed. */
unsigned stand_in_blas_reset(void);

#endif
