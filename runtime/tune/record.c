#include "runtime/tune/record.h"

takt_status takt_record_version(const takt_night_record *record, const char *version_folder,
                                takt_arena scratch, takt_error *error)
{
    (void)record, (void)version_folder, (void)scratch, (void)error;
    return TAKT_OK;
}

takt_status takt_record_night(const takt_night_record *record, takt_arena scratch,
                              takt_error *error)
{
    (void)record, (void)scratch, (void)error;
    return TAKT_OK;
}
