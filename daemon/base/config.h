/* The daemon's settings. They hold no pointers, so the last good ones can be kept state. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <sys/types.h>

enum {
    CONFIG_MAX_RULES = 256
};

#define CONFIG_NO_GROUP UINT32_MAX

/* Bytes. In a rule, 0 means that the rule does not say. */
struct config_quotas {
    uint64_t client;
    uint64_t max_client; /* the most that a client may ask for */
    uint64_t user;
};

struct config_rule {
    uint32_t is_group;
    uint32_t id;
    struct config_quotas quotas;
};

/* For each user. */
struct config_limits {
    uint64_t connections, heaps, spaces, names, holds;
    uint64_t reserved; /* bytes of address space */
};

struct config {
    struct config_quotas quotas;
    struct config_limits limits;
    uint64_t total_cap;
    uint64_t decay_ms;
    uint64_t poll_us;   /* the longest that the daemon polls before it sleeps; 0 for never */
    uint32_t log_level; /* a syslog priority */
    uint32_t monitor_gid;
    uint64_t rule_count;
    struct config_rule rules[CONFIG_MAX_RULES];
    uint64_t shared_store; /* stored descriptors, for all users but root and the daemon's own */
};

void config_init(struct config *config);

/* Reads a file over the defaults. On failure `config` is untouched, and `error` names the line. */
bool config_load(struct config *config, const char *path, char *error, size_t error_size);

/* A user's rule comes first, then the most generous rule of their groups, then the defaults.
 * `max_client` is never below `client`, nor otherwise above `user`. */
struct config_quotas config_quotas_for(const struct config *config, uid_t uid, const gid_t *groups,
                                       size_t group_count);
