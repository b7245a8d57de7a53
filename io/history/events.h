/* TensorBoard's event files. Each run and each resume writes a new one. */
#ifndef TAKT_IO_HISTORY_EVENTS_H
#define TAKT_IO_HISTORY_EVENTS_H

#include "io/disk/access.h"
#include "takt_history.h"

/* Creates the folder if need be, and names a file that is read after all of takt's that are there.
 * *is_first says that there is none. */
takt_status takt_events_name(takt_disk *disk, const char *folder, double time, takt_words *name,
                             bool *is_first, takt_error *error);

/* Begins a file, which takes back what earlier ones say of the steps from `first_step` on. */
void takt_events_begin(takt_text *file, double time, uint64_t first_step);

void takt_events_write(takt_text *file, const takt_history_record *record);

#endif
