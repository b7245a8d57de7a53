/* The element types of tensors in files, and rounding fp32 to them. */
#ifndef TAKT_IO_FORMAT_ELEMENT_H
#define TAKT_IO_FORMAT_ELEMENT_H

#include <stdbool.h>
#include <stdint.h>

#include "takt_stored.h"

typedef enum takt_element {
    TAKT_ELEMENT_F32 = TAKT_WEIGHT_FP32,
    TAKT_ELEMENT_BF16 = TAKT_WEIGHT_BF16,
    TAKT_ELEMENT_F16 = TAKT_WEIGHT_FP16,
    TAKT_ELEMENT_OTHER /* one that takt cannot read */
} takt_element;

static inline takt_weight_type takt_element_type(takt_element element)
{
    return element == TAKT_ELEMENT_OTHER ? TAKT_WEIGHT_TYPE_COUNT : (takt_weight_type)element;
}

/* These take any but TAKT_ELEMENT_OTHER. */

static inline uint32_t takt_element_bytes(takt_element element)
{
    return element == TAKT_ELEMENT_F32 ? 4 : 2;
}

const char *takt_element_tag(takt_element element);   /* in safetensors: "BF16" */
const char *takt_element_flag(takt_element element);  /* after --dtype: "bf16" */
const char *takt_element_torch(takt_element element); /* in config.json: "bfloat16" */

/* Rounds the elements of tensor `name` from its element `first` stochastically, by a hash of the
 * name and the index, so that changes of less than half a step survive on average. A value that the
 * type holds stays as it is. False if a finite value is nearer to infinity than to the largest one.
 */
bool takt_element_narrow(takt_element element, const float *values, void *stored, uint64_t count,
                         const char *name, uint64_t first);

#endif
