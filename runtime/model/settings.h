/* A configuration through the table of settings: its ranges, and its values as text. */
#ifndef TAKT_RUNTIME_MODEL_SETTINGS_H
#define TAKT_RUNTIME_MODEL_SETTINGS_H

#include "arena/status.h"
#include "takt_runtime.h"
#include "takt_settings.h"

/* Room for any list. */
#define TAKT_LISTED_SETTINGS 48

/* Of a localized configuration, the settings of one use: TAKT_USE_SHARED, _SAVED or _RECIPE. Each
 * is named by its flag, as checkpoints keep it. Returns how many there are. */
uint32_t takt_settings_list(const takt_config *config, unsigned use,
                            takt_setting settings[TAKT_LISTED_SETTINGS]);

/* Refuses a value outside its row's range. */
takt_status takt_settings_check(const takt_config *config, takt_error *error);

#endif
