/* takt's commands. Each gets its parsed flags, and writes to standard output. */
#ifndef TAKT_CLI_COMMANDS_H
#define TAKT_CLI_COMMANDS_H

#include "runtime/app/cli/options.h"

typedef takt_status command_function(cli_options *options, takt_error *error);

command_function command_train, command_tune, command_eval, command_profile, command_plan,
    command_export, command_inspect, command_grid;

/* A command with a table of flags of its own. It reads them, or with `help` lists them. */
typedef takt_status bare_command_function(char **arguments, bool help, takt_error *error);

bare_command_function command_tokenize, command_audit, command_report, command_bench,
    command_validate;

#endif
