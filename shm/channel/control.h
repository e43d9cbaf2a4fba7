/* Messages and descriptors on the Unix socket, and doorbells. Nothing here blocks. */
#pragma once

#include <stdbool.h>
#include <sys/un.h>

#include "shm/base/error.h"
#include "shm/channel/protocol.h"

#define CONTROL_MAX_FDS 3

int control_address(struct sockaddr_un *address, const char *path, struct error *error);

/* Fills in the magic and the version. 0 or a negative errno. */
int control_send(int socket, struct control_message *message, const int *fds, int fd_count);

/* Sends CONTROL_REFUSED if the socket can take it. */
void control_refuse(int socket, int status, const char *reason);

/* `fds` has CONTROL_MAX_FDS places, and those left over get -1; with NULL, none is accepted.
 * -EAGAIN: nothing has come. -ECONNRESET: closed. -EPROTO: no tarena message. -EMFILE: the
 * descriptors did not fit. */
int control_receive(int socket, struct control_message *message, int *fds);

void close_fds(int *fds, int count);

/* A doorbell is a socket rather than an eventfd, because the other side could make a shared
 * eventfd block, and because its closing tells of death. */
void doorbell_ring(int doorbell);

/* False if the other side has gone. */
bool doorbell_drain(int doorbell);
