/* A data file as the runtime's source of tokens. Public. */
#ifndef TAKT_DATA_FILE_H
#define TAKT_DATA_FILE_H

#include "takt.h"
#include "takt_file_data.h"

#ifdef __cplusplus
extern "C" {
#endif

/* *file must stay open and in place until the runtime is closed. The data never ends. Its cursor
 * is the count of sequences read, in 8 little-endian bytes. */
takt_data takt_data_from_file(takt_file_data *file);

#ifdef __cplusplus
}
#endif
#endif
