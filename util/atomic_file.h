/* Writes a file so that its name shows either the old contents or all of the new ones.
 *
 * The new file can be read by its owner alone, since it may hold a guest's memory. A symbolic link
 * stays, and the file that it names is replaced. A device or a pipe is written in place. Where the
 * file system allows, the draft has no name, so that a process that is killed leaves none behind.
 */
#pragma once

#include <limits.h>
#include <stdbool.h>
#include <stdio.h>

struct atomic_file {
    FILE *stream;
    char target[PATH_MAX]; /* empty if the stream writes in place */
    char draft[PATH_MAX];  /* empty while the draft has no name */
};

/* False with errno set. After a success, either commit or abandon the file. */
bool atomic_file_open(struct atomic_file *file, const char *path);
/* Puts the file in place, unless a write to the stream has failed. If `durable`, it is on the disk
 * first. False with errno set, and then the old file is as it was. */
bool atomic_file_commit(struct atomic_file *file, bool durable);
/* Drops the draft, and keeps errno. */
void atomic_file_abandon(struct atomic_file *file);
