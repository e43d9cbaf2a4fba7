"""The code in docs/c.md, compiled as one program."""

import os
import subprocess
from pathlib import Path

import pytest
from manual import ROOT, examples
from system_support import HANG_GUARD_S

pytestmark = pytest.mark.native_only

AROUND_THE_FRAGMENTS = """
tarena_queue *queue;
column[3] = 0;
{submit}
printf("tag %d: %d, %g\\n", (int)done.tag, done.status, column[3]);
tarena_queue_close(queue);

tarena_reader *reader;
tarena_read(client, "w", NULL, &reader);
{persist}
tarena_reader_close(reader);

tarena_table *table;
tarena_buffer *sums;
float gradients[] = {{2, 4, 1, 1}};
tarena_table_open(client, "users", &table);
{tables}
printf("%g\\n", ((float *)tarena_buffer_array(sums)->data)[1]);
tarena_buffer_release(sums);
tarena_table_close(table);
tarena_disconnect(client);
"""


def test_its_examples_compile_and_do_what_it_says(service, tmp_path):
    if "TARENA_BUILD_DIR" not in os.environ:
        pytest.skip("needs $TARENA_BUILD_DIR, to link with")
    library = Path(os.environ["TARENA_BUILD_DIR"], "shm/client").resolve()
    whole, submit, persist, tables = examples("docs/c.md", "c")
    fragments = AROUND_THE_FRAGMENTS.format(submit=submit, persist=persist, tables=tables)
    source, program = tmp_path / "manual.c", tmp_path / "manual"
    source.write_text(
        "#include <poll.h>\n#include <tarena/table.h>\n"
        + whole.replace("tarena_disconnect(client);", fragments)
    )
    linking = [f"-L{library}", f"-Wl,-rpath,{library}", "-ltarena"]
    compiler = ["cc", "-Wall", "-Werror", f"-I{ROOT}/include"]
    subprocess.run([*compiler, source, "-o", program, *linking], check=True)
    with service.connect() as client:
        client.create_table("users", 10, 2)
        output = subprocess.check_output(
            program, env={"TARENA_SOCKET": service.socket}, text=True, timeout=HANG_GUARD_S
        )
        assert output == "1 4 7 10\ntag 7: 0, 10\n-2\n"
        assert len(client.versions("w", persisted=True)) == 2
