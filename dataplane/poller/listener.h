/* The Unix socket, and who may come in through it. */
#pragma once

#include <stdbool.h>
#include <sys/types.h>

#include "shm/base/error.h"

#define NO_GROUP ((gid_t)-1)

struct admitted_group {
    gid_t id;
    char name[64]; /* as it was given: looking it up could block the poller */
};

struct admission {
    struct admitted_group writers;
    struct admitted_group readers;
};

#define ADMIT_NO_GROUP ((struct admission){{NO_GROUP, "none"}, {NO_GROUP, "none"}})

struct peer {
    pid_t pid; /* 0 if it is in another PID namespace */
    uid_t uid;
    bool may_write;
    char command[16];
};

/* Returns a listening socket at `path`, replacing a dead daemon's. The caller holds its lock. */
int listener_open(const char *path, struct error *error);

/* -EACCES unless the peer is root, our own user or in one of the groups. */
int peer_identify(int socket, const struct admission *admission, struct peer *peer,
                  struct error *error);
