/* Which bytes a kernel reads and writes, and how much it computes. */
#ifndef TAKT_BOARD_DESCRIPTOR_H
#define TAKT_BOARD_DESCRIPTOR_H

#include "takt_kernel.h"

/* Each has its own speed, and the last two follow the dtype. */
typedef enum takt_arithmetic {
    TAKT_ARITHMETIC_OTHER,
    TAKT_ARITHMETIC_RECURRENCE,
    TAKT_ARITHMETIC_PRODUCT,
    TAKT_ARITHMETIC_ATTENTION,
    TAKT_ARITHMETIC_KINDS
} takt_arithmetic;

/* All that planning knows of a kernel. Sizes saturate. */
typedef struct takt_kernel_descriptor {
    takt_operand_use uses[TAKT_KERNEL_OPERANDS]; /* TAKT_ACCESS_NONE where left out */
    uint64_t flops;         /* useful ones: attention counts the scores under its mask, once */
    uint64_t traffic_bytes; /* what it reads and writes; left at 0, all of its operands */
    takt_arithmetic arithmetic;
    bool impossible; /* an unknown kind or a bad shape, which has no operands and no work */
} takt_kernel_descriptor;

takt_kernel_descriptor takt_kernel_describe(const takt_kernel *kernel);

/* Whether it may be `counted`; takt_layer_count_rows tells which may. */
bool takt_kernel_can_count(const takt_kernel *kernel);

/* Which operand of a counted kernel is its count. */
unsigned takt_kernel_count_operand(const takt_kernel *kernel);

#endif
