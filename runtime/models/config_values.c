#include "runtime/models/config_values.h"

#include <math.h>

#include "runtime/models/refuse.h"

void takt_config_refuse(takt_config_reader *reader, const char *key, takt_json value,
                        const char *remedy)
{
    if (reader->status == TAKT_OK) {
        reader->status = takt_decoder_refuse(reader->error, "%s is %s; %s", key,
                                             takt_json_words(value).text, remedy);
    }
}

bool takt_config_whole(takt_json value, int64_t *whole)
{
    double number = 0;
    if (!takt_json_double(value, &number) || fabs(number) > UINT32_MAX) {
        return false;
    }
    *whole = (int64_t)number;
    return (double)*whole == number;
}

void takt_config_size(takt_config_reader *reader, takt_json object, const char *key, bool required,
                      uint32_t *size)
{
    takt_json value = takt_json_member(object, key);
    int64_t number = 0;
    if (takt_config_whole(value, &number) && number > 0) {
        *size = (uint32_t)number;
    } else if (required || takt_json_is_set(value)) {
        takt_config_refuse(reader, key, value, "it must be a whole number above 0");
    }
}

void takt_config_number(takt_config_reader *reader, takt_json object, const char *key,
                        bool required, double *number)
{
    takt_json value = takt_json_member(object, key);
    if ((required || takt_json_is_set(value)) &&
        (!takt_json_double(value, number) || *number <= 0)) {
        takt_config_refuse(reader, key, value, "it must be a number above 0");
    }
}

void takt_config_require(takt_config_reader *reader, takt_json object, const char *key,
                         double wanted, const char *remedy)
{
    takt_json value = takt_json_member(object, key);
    double number = 0;
    if (takt_json_is_set(value) && (!takt_json_double(value, &number) || number != wanted)) {
        takt_config_refuse(reader, key, value,
                           value.kind == TAKT_JSON_NUMBER ? remedy : "it must be a number");
    }
}

bool takt_config_flag(takt_config_reader *reader, takt_json object, const char *key, bool usual)
{
    takt_json value = takt_json_member(object, key);
    bool flag = value.kind ? false : usual;
    if (takt_json_is_set(value) && !takt_json_boolean(value, &flag)) {
        takt_config_refuse(reader, key, value, "it must be true or false");
    }
    return flag;
}

void takt_config_key(takt_config_reader *reader, takt_json object, const char *name, takt_key key,
                     takt_llama_shape *shape)
{
    const takt_key_row *row = takt_key_row_of(key);
    takt_json given = takt_json_member(object, name);
    double value = given.kind && row->may_be_off ? 0 : takt_key_get(shape, key);
    if (row->type == TAKT_KEY_TYPE_FLAG) {
        value = takt_config_flag(reader, object, name, value != 0);
    } else if (row->type == TAKT_KEY_TYPE_NUMBER) {
        takt_config_number(reader, object, name, false, &value);
    } else {
        uint32_t size = (uint32_t)value;
        takt_config_size(reader, object, name, value == 0 && !row->may_be_off, &size);
        value = size;
    }
    takt_key_set(shape, key, value);
}
