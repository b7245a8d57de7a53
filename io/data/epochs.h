/* How many steps epochs take, when each ends with a step of its own. */
#ifndef TAKT_IO_DATA_EPOCHS_H
#define TAKT_IO_DATA_EPOCHS_H

#include "arena/size.h"

/* An epoch has `sequences`, and the one in hand, which counts from 0, has `rest` left. */
static inline uint64_t takt_epoch_steps_left(uint64_t epochs, uint64_t epoch, uint64_t sequences,
                                             uint64_t rest, uint64_t step_sequences)
{
    return epoch < epochs
               ? takt_size_add(takt_divide_up(rest, step_sequences),
                               takt_size_multiply(epochs - epoch - 1,
                                                  takt_divide_up(sequences, step_sequences)))
               : 0;
}

#endif
