/* Finding the work in hand, or making tonight's. */
#ifndef TAKT_RUNTIME_TUNE_GATHER_H
#define TAKT_RUNTIME_TUNE_GATHER_H

#include "runtime/tune/night.h"

/* Opens the files of the work that has been read, and plans it unless it is judged, or the night
 * `may_stop` and does. */
takt_status takt_night_take_up(takt_night *night, bool may_stop, takt_error *error);

#endif
