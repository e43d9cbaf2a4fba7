#include "shm/channel/control.h"

#include <errno.h>
#include <stdio.h>
#include <string.h>
#include <sys/socket.h>
#include <unistd.h>

#define HEADER_BYTES offsetof(struct control_message, reason)

union fd_space {
    struct cmsghdr aligned;
    char bytes[CMSG_SPACE(CONTROL_MAX_FDS * sizeof(int))];
};

int control_address(struct sockaddr_un *address, const char *path, struct error *error) {
    size_t length = strlen(path);
    if (length == 0)
        return error_set(error, EINVAL, "the socket path is empty");
    if (length >= sizeof address->sun_path)
        return error_set(error, EINVAL, "the socket path %s has %zu bytes; Linux allows %zu", path,
                         length, sizeof address->sun_path - 1);
    *address = (struct sockaddr_un){.sun_family = AF_UNIX};
    memcpy(address->sun_path, path, length);
    return 0;
}

int control_send(int socket, struct control_message *message, const int *fds, int fd_count) {
    message->magic = PROTOCOL_MAGIC;
    message->version = PROTOCOL_VERSION;
    struct iovec data = {message, HEADER_BYTES + strlen(message->reason)};
    struct msghdr packet = {.msg_iov = &data, .msg_iovlen = 1};
    union fd_space space = {.bytes = {0}};
    if (fd_count > 0) {
        size_t fd_bytes = (size_t)fd_count * sizeof(int);
        packet.msg_control = space.bytes;
        packet.msg_controllen = CMSG_SPACE(fd_bytes);
        space.aligned.cmsg_len = CMSG_LEN(fd_bytes);
        space.aligned.cmsg_level = SOL_SOCKET;
        space.aligned.cmsg_type = SCM_RIGHTS;
        memcpy(CMSG_DATA(&space.aligned), fds, fd_bytes);
    }
    return sendmsg(socket, &packet, MSG_DONTWAIT | MSG_NOSIGNAL) < 0 ? -errno : 0;
}

void control_refuse(int socket, int status, const char *reason) {
    struct control_message message = {.type = CONTROL_REFUSED, .status = status};
    snprintf(message.reason, sizeof message.reason, "%.*s", (int)sizeof message.reason - 1, reason);
    control_send(socket, &message, NULL, 0);
}

void close_fds(int *fds, int count) {
    for (int i = 0; i < count; i++) {
        if (fds[i] >= 0)
            close(fds[i]);
        fds[i] = -1;
    }
}

static int take_fds(struct msghdr *packet, int *fds) {
    int room = CONTROL_MAX_FDS;
    struct cmsghdr *header = CMSG_FIRSTHDR(packet);
    if (header && header->cmsg_level == SOL_SOCKET && header->cmsg_type == SCM_RIGHTS) {
        int count = (int)((header->cmsg_len - CMSG_LEN(0)) / sizeof(int));
        memcpy(fds, CMSG_DATA(header), (size_t)MIN(count, room) * sizeof(int));
    }
    return packet->msg_flags & MSG_CTRUNC ? -EMFILE : 0;
}

int control_receive(int socket, struct control_message *message, int *fds) {
    *message = (struct control_message){0};
    union fd_space space;
    struct iovec data = {message, sizeof *message - 1};
    struct msghdr packet = {.msg_iov = &data, .msg_iovlen = 1};
    if (fds) {
        memset(fds, -1, CONTROL_MAX_FDS * sizeof(int));
        packet.msg_control = space.bytes;
        packet.msg_controllen = CMSG_LEN(CONTROL_MAX_FDS * sizeof(int));
    }
    ssize_t size = recvmsg(socket, &packet, MSG_DONTWAIT | MSG_CMSG_CLOEXEC);
    /* A peer that closes with our message unread causes one reset, ahead of its last words. */
    if (size < 0 && errno == ECONNRESET)
        size = recvmsg(socket, &packet, MSG_DONTWAIT | MSG_CMSG_CLOEXEC);
    if (size <= 0)
        return size < 0 && errno == EAGAIN ? -EAGAIN : -ECONNRESET;
    int status = fds ? take_fds(&packet, fds) : 0;
    if ((size_t)size < HEADER_BYTES || message->magic != PROTOCOL_MAGIC)
        status = -EPROTO;
    if (status < 0 && fds)
        close_fds(fds, CONTROL_MAX_FDS);
    return status;
}

void doorbell_ring(int doorbell) {
    /* A full socket has been rung already, and a closed one is noticed elsewhere. */
    send(doorbell, "", 1, MSG_DONTWAIT | MSG_NOSIGNAL);
}

bool doorbell_drain(int doorbell) {
    char rings[1024];
    ssize_t size = recv(doorbell, rings, sizeof rings, MSG_DONTWAIT);
    return size > 0 || (size < 0 && errno == EAGAIN);
}
