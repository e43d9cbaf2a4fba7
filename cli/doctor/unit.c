#include "cli/doctor/unit.h"

#include <string.h>

const char *unit_property(struct exam *exam, const char *name) {
    const char *command[] = {"systemctl", "show", "--value", "--property", name, exam->unit, NULL};
    const char *value;
    return exam_run(exam, command, &value) == 0 ? value : NULL;
}

/* Whether it is one of the folders, or below one. They are as systemd lists them. */
static bool is_within(const char *path, const char *folders) {
    for (size_t length; *(folders += strspn(folders, " \n-+")); folders += length) {
        size_t used = length = strcspn(folders, " \n");
        used -= folders[used - 1] == '/';
        if (strncmp(path, folders, used) == 0 && (path[used] == '/' || path[used] == '\0'))
            return true;
    }
    return false;
}

bool unit_owns(struct exam *exam, const char *folder) {
    const char *instance = strchr(exam->unit, '@');
    return is_within(folder, exam_text(exam, "/var/lib/tarena%1$s%2$s /run/tarena%1$s%2$s",
                                       instance ? "-" : "", instance ? instance + 1 : ""));
}

const char *unit_state_folder(struct exam *exam) {
    const char *instance = exam->unit ? strchr(exam->unit, '@') : NULL;
    return instance ? exam_text(exam, "/run/tarena-%s/state", instance + 1) : NULL;
}

bool unit_may_write(struct exam *exam, const char *folder) {
    const char *listed = unit_property(exam, "ReadWritePaths");
    /* systemd does not quote a path with a space. */
    return !listed || is_within(folder, listed) ||
           (strchr(folder, ' ') && strstr(listed, folder)) ||
           is_within(folder, "/dev/shm /tmp /var/tmp");
}

const char *unit_drop_in(struct exam *exam, const char *name) {
    return exam_quote(exam,
                      exam_text(exam, "/etc/systemd/system/%s.service.d/%s", exam->unit, name));
}

const char *unit_add(struct exam *exam, const char *line) {
    return exam_text(exam,
                     "sudo mkdir -p %s && printf '[Service]\\n%%s\\n' %s | sudo tee -a %s && "
                     "sudo systemctl daemon-reload",
                     unit_drop_in(exam, ""), exam_quote(exam, line),
                     unit_drop_in(exam, "doctor.conf"));
}

const char *unit_restart(struct exam *exam) {
    return exam_text(exam, "sudo systemctl restart %s", exam_quote(exam, exam->unit));
}
