"""Forks, and the ways in which a process can end."""

import pytest
from python_support import wait_until


def test_a_forked_child_goes_on_with_the_same_client(server, run_script):
    output = run_script(
        """
        import os, sys, numpy as np, tarena

        def refused(call):
            try:
                call()
            except tarena.ClosedError:
                return True

        client = tarena.connect(sys.argv[1])
        client.put_async("w", [1, 2, 3]).result()
        client.get_async("w").result()
        view, buffer, reader = client.view("w"), client.empty(3, int), client.read("w")
        writer = client.write("s")
        if os.fork() == 0:
            assert view.tolist() == client.get("w").tolist() == [1, 2, 3]
            client.put_async("child", client.get_async("w").result() * 2).result()
            assert refused(lambda: reader.get("w")) and refused(writer.commit)
            assert refused(lambda: client.get("w", out=buffer[:]))
            assert refused(lambda: client.put("w", buffer))
            del view, buffer
            client.close()
            sys.exit()
        assert os.wait()[1] == 0
        writer.put("w", reader.get("w", out=buffer) + client.get_async("child").result())
        writer.commit()
        print(client.get("s").tolist(), view.tolist())
        """,
        server.socket,
    )
    assert output == "[3, 6, 9] [1, 2, 3]"


def test_a_future_in_flight_does_not_hang_a_forked_child(server, run_script):
    output = run_script(
        """
        import os, signal, sys, tarena

        client = tarena.connect(sys.argv[1])
        os.kill(int(sys.argv[2]), signal.SIGSTOP)
        while ") T " not in open(f"/proc/{sys.argv[2]}/stat").read():
            pass
        future = client.put_async("w", 7)
        if os.fork() == 0:
            try:
                future.result()
            except tarena.ClosedError:
                client.close()
                sys.exit()
        status = os.wait()[1]
        os.kill(int(sys.argv[2]), signal.SIGCONT)
        future.result()
        print(status, client.get("w"))
        """,
        server.socket,
        server.pid,
    )
    assert output == "0 7"


ENDINGS = """
    import multiprocessing, sys
    {early_import}

    def commit(socket):
        global client, writer  # still attached when the process ends
        import tarena
        client = tarena.connect(socket)
        with client.write("s", step=1, world=3) as writer:
            writer.put("first", 1)
        client.put_async("s", 2, step=1, rank=1, world=3)

    if __name__ == "__main__":
        socket, method = sys.argv[1:]
        if method == "main":
            commit(socket)
        else:
            child = multiprocessing.get_context(method).Process(target=commit, args=[socket])
            child.start()
            child.join()
            sys.exit(child.exitcode)
"""


@pytest.mark.parametrize("early_import", ["import tarena", ""])
@pytest.mark.parametrize("method", ["main", "fork", "forkserver", "spawn"])
def test_a_commit_outlives_a_normal_end(server, client, run_script, method, early_import):
    run_script(ENDINGS.format(early_import=early_import), server.socket, method)
    wait_until(lambda: len(client.stats()["clients"]) == 1)
    assert client.write("s", step=1, rank=2, world=3).commit() is not None
    assert client.get_many("s", ["first", "s"]) == [1, 2]


def test_exit_with_a_thread_still_waiting(server, run_script):
    output = run_script(
        """
        import sys, threading, time, tarena

        client = tarena.connect(sys.argv[1])
        threading.Thread(target=lambda: client.read("w", after=0), daemon=True).start()
        time.sleep(0.05)
        print("leaving")
        """,
        server.socket,
    )
    assert output == "leaving"
