/* The tables of heapctl's own commands, each in the file of its name. */
#pragma once

#include "tools/command.h"

extern const struct command heaps_commands[];
extern const struct command blocks_commands[];
extern const struct command inspect_commands[];
extern const struct command accounts_commands[];
extern const struct command usage_commands[];
extern const struct command top_commands[];
extern const struct command metrics_commands[];
extern const struct command batch_commands[];
extern const struct command run_commands[];
extern const struct command bench_commands[];
