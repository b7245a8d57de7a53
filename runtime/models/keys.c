#include "runtime/models/keys.h"

const takt_key_row *takt_key_row_of(takt_key key)
{
#define ROW(id, name, gguf, field, type, may_be_off)                                               \
    {name, gguf, #field, offsetof(takt_llama_shape, field), TAKT_KEY_TYPE_##type, may_be_off},
    static const takt_key_row rows[] = {TAKT_KEYS(ROW)};
    return &rows[key - 1];
}

double takt_key_get(const takt_llama_shape *shape, takt_key key)
{
    const takt_key_row *row = takt_key_row_of(key);
    const void *field = (const char *)shape + row->offset;
    if (row->type == TAKT_KEY_TYPE_FLAG) {
        return *(const bool *)field;
    }
    return row->type == TAKT_KEY_TYPE_SIZE ? *(const uint32_t *)field : *(const double *)field;
}

void takt_key_set(takt_llama_shape *shape, takt_key key, double value)
{
    const takt_key_row *row = takt_key_row_of(key);
    void *field = (char *)shape + row->offset;
    if (row->type == TAKT_KEY_TYPE_FLAG) {
        *(bool *)field = value != 0;
    } else if (row->type == TAKT_KEY_TYPE_SIZE) {
        *(uint32_t *)field = (uint32_t)value;
    } else {
        *(double *)field = value;
    }
}
