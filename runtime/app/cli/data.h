/* From the flags that name data to open files. */
#ifndef TAKT_CLI_DATA_H
#define TAKT_CLI_DATA_H

#include "runtime/app/cli/options.h"
#include "takt_dataset.h"

/* Sets the files of *settings to those that the paths match. Set its `flag` first. */
takt_status data_list(takt_file_data_settings *settings, const flag_paths *paths,
                      takt_error *error);

/* After run_open: opens --data and --eval-data until the process ends, and puts them into
 * options->config, with the rows and the batch that the flags leave to them. */
takt_status data_open(cli_options *options, takt_error *error);

/* Likewise for `takt plan`, whose data may be on another machine. Only examples are opened. */
takt_status data_plan(cli_options *options, takt_error *error);

const takt_dataset *data_opened(void);

/* The files of all open data, from 0; null after the last. */
const takt_file_part *data_file(size_t index);

/* Counts those that a read opens anew, and lists them unless `paths` is null. */
size_t data_list_reopened(const char **paths);

#endif
