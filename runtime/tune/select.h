/* Choosing what a night trains on and is judged by. */
#ifndef TAKT_RUNTIME_TUNE_SELECT_H
#define TAKT_RUNTIME_TUNE_SELECT_H

#include "runtime/tune/night.h"

/* Reads the data, and counts it in night->result. With TAKT_END that has the reason why there is no
 * work. With TAKT_OK the night's two files are open, without names yet; night->work has their
 * trials, batch and epochs; and TAKT_NEXT_SEEN_NAME has what its version would have seen. */
takt_status takt_night_select(takt_night *night, takt_error *error);

#endif
