#include <stdio.h>
#include <stdlib.h>

#include "cli/doctor/subject.h"
#include "cli/output/json.h"
#include "cli/output/text.h"
#include "cli/support/statistics.h"
#include "shm/base/clock.h"
#include "shm/base/macros.h"

static const struct {
    const char *name;
    void (*run)(struct exam *exam);
} checks[] = {
    {"arena", check_arena},     {"huge-pages", check_huge_pages},
    {"memlock", check_memlock}, {"io_uring", check_io_uring},
    {"numa", check_numa},       {"cores", check_cores},
    {"spill", check_spill},     {"port", check_port},
    {"etcd", check_etcd},
};

static void print_findings(const json_t *findings) {
    for (size_t i = 0; i < json_array_size(findings); i++) {
        const json_t *finding = json_array_get(findings, i);
        print_result("%-7s  %-10s  %s", text_at(finding, "status"), text_at(finding, "check"),
                     text_at(finding, "finding"));
        if (json_is_string(json_object_get(finding, "fix")))
            print_result("%-7s  %-10s  %s", "", "fix:", text_at(finding, "fix"));
    }
}

static int run(tarena_client *client, const struct invocation *invocation, struct error *error) {
    (void)client;
    struct exam exam;
    bool examinable = exam_begin(&exam, invocation);
    for (size_t i = 0; examinable && i < ARRAY_COUNT(checks); i++) {
        exam.check = checks[i].name;
        checks[i].run(&exam);
    }
    size_t faults = exam.counts[VERDICT_FAULT];
    size_t warnings = exam.counts[VERDICT_WARNING];
    if (option_given(&invocation->options, OPTION_JSON))
        print_json(json_pack("{sb sI sI sO}", "running", exam.stats != NULL, "faults",
                             (json_int_t)faults, "warnings", (json_int_t)warnings, "findings",
                             exam.findings));
    else
        print_findings(exam.findings);
    exam_end(&exam);
    if (faults > 0 || (warnings > 0 && option_given(&invocation->options, OPTION_NO_WARNINGS)))
        return error_set(error, EINVAL, "%s and %s", figure_counted(faults, "fault").text,
                         figure_counted(warnings, "warning").text);
    return 0;
}

const struct command doctor_command = {
    .name = "doctor",
    .alias = "check",
    .summary = "check this machine, and print what fixes each fault",
    .description =
        "Check the arena, huge pages, memlock, io_uring, NUMA, core isolation, the spill\n"
        "folders, the network port and etcd, for the running daemon or else for one with\n"
        "the settings of FILE. It changes nothing. A warning costs speed. A fault stops\n"
        "tarenad or a part of it, and makes the status 1.",
    .options =
        OPTION_BIT(OPTION_CONFIG) | OPTION_BIT(OPTION_NO_WARNINGS) | OPTION_BIT(OPTION_TIMEOUT),
    .timeout_ns = 2 * NS_PER_S,
    .examples = {{"doctor", "The running daemon, or the service's settings."},
                 {"doctor --json | jq -r '.findings[].fix // empty'", "Only the commands."},
                 {"doctor --config new.conf --strict", "Before a first start."}},
    .connects_itself = true,
    .run = run,
};
