#include "dataplane/poller/life.h"

#include <errno.h>
#include <linux/futex.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "dataplane/poller/log.h"
#include "shm/channel/protocol.h"

static_assert(LIFE_THREAD_MASK == FUTEX_TID_MASK && LIFE_DIED == FUTEX_OWNER_DIED, "the kernel's");

struct life_list {
    struct robust_list_head head;
    struct robust_list entry;
};

static struct life_list *register_word(const _Atomic uint32_t *word) {
    /* Shared, since the OOM killer may take private memory away before the kernel reads this. */
    struct life_list *list =
        mmap(NULL, sizeof *list, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    if (list == MAP_FAILED)
        return NULL;
    list->head.list.next = &list->entry;
    list->head.futex_offset = (long)((uintptr_t)word - (uintptr_t)&list->entry);
    list->entry.next = &list->head.list;
    if (syscall(SYS_set_robust_list, &list->head, sizeof list->head) == 0)
        return list;
    int cause = errno;
    munmap(list, sizeof *list);
    errno = cause;
    return NULL;
}

void life_begin(struct life *life, _Atomic uint32_t *word) {
    *life = (struct life){word, register_word(word)};
    if (!life->list)
        log_line(LOG_WARNING,
                 "cannot register a robust futex (%s), so clients make more system calls to see "
                 "that tarenad is alive; allow set_robust_list",
                 strerror(errno));
    atomic_store(word, life->list ? (uint32_t)gettid() : LIFE_UNWATCHED);
}

void life_end(struct life *life) {
    if (life->word)
        atomic_store(life->word, LIFE_STOPPED);
    if (life->list) {
        syscall(SYS_set_robust_list, NULL, sizeof life->list->head);
        munmap(life->list, sizeof *life->list);
    }
    *life = (struct life){0};
}
