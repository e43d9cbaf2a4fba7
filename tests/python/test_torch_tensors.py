"""PyTorch's tensors as sources and destinations."""

import numpy as np
import pytest
from python_support import DTYPES, assert_same, random_array, stopped

import tarena


def test_every_dtype(client, torch):
    for name in DTYPES:
        array = random_array(np.random.default_rng(3), (4, 6), name)
        tensor = torch.from_numpy(array.view(np.uint8)).view(getattr(torch, name))
        client.put("w", tensor.T[1:])
        assert_same(client.get("w", dtype=tensor.dtype), array.T[1:])
        out = torch.empty(5, 4, dtype=tensor.dtype)
        assert client.get("w", out=out) is out
        assert out.view(torch.uint8).numpy().tobytes() == array.T[1:].tobytes()
    with pytest.raises(tarena.ArgumentTypeError, match=r"torch\.qint8 is not supported"):
        client.get("w", dtype=torch.qint8)


def test_parameters_scalars_and_empty_tensors(client, torch):
    for tensor in [torch.nn.Parameter(torch.rand(3)), torch.tensor(2.0), torch.ones(0, 3)]:
        client.put("w", tensor)
        out = torch.nn.Parameter(torch.zeros_like(tensor))
        client.get("w", out=out)
        assert torch.equal(out, tensor)


def test_lazy_bits_are_resolved_or_refused(client, torch):
    values = torch.tensor([1 + 2j, 3 - 4j])
    for lazy, expected in [(values.conj(), [1 - 2j, 3 + 4j]), (values.conj().imag, [-2, 4])]:
        assert lazy.is_conj() or lazy.is_neg()
        client.put("w", lazy)
        assert client.get("w").tolist() == expected
        with pytest.raises(tarena.ArgumentError, match="bit set"):
            client.get("w", out=lazy)


def test_tensors_without_plain_memory_are_refused(client, torch):
    class Wrapper(torch.Tensor):
        """Has a shape and no storage, as a DTensor does."""

        @classmethod
        def __torch_dispatch__(cls, *arguments):
            raise NotImplementedError

    freed = torch.ones(8)[4:]
    freed.untyped_storage().resize_(0)
    client.put("w", torch.ones(4))
    for tensor in [
        torch.Tensor._make_wrapper_subclass(Wrapper, (4,)),
        torch.Tensor._make_wrapper_subclass(Wrapper, (4,), strides=(1,), storage_offset=4),
        freed,
        torch.ones(4, device="meta"),
        torch.ones(4).to_sparse(),
    ]:
        with pytest.raises(tarena.ArgumentError, match=r"null data pointer|only dense tensors"):
            client.put("w", tensor)
        with pytest.raises(tarena.ArgumentError, match=r"null data pointer|only dense tensors"):
            client.get("w", out=tensor)
    with pytest.raises(tarena.ArgumentError, match="share memory"):
        client.get("w", out=torch.ones(1).expand(4))
    with pytest.raises(tarena.ArgumentError, match="fancy"):
        client.get("w", torch.tensor([1]))


def test_an_async_put_keeps_the_storage(server, client, torch):
    parameter = torch.nn.Parameter(torch.ones(1 << 18))
    with stopped(server):
        future = client.put_async("w", parameter)
        parameter.data = torch.zeros(1)
        reusing = [torch.zeros(1 << 18) for _ in range(4)]
    future.result()
    assert client.get("w").sum() == reusing[0].numel()


def test_a_pytorch_without_the_exchange_api(server, torch, run_script):
    output = run_script(
        """
        import sys, tarena, torch
        if "__dlpack_c_exchange_api__" in vars(torch.Tensor):
            del torch.Tensor.__dlpack_c_exchange_api__
        client = tarena.connect(sys.argv[1])
        client.put("w", torch.tensor([1j, 2j]).conj().imag)
        print(client.get("w", out=torch.nn.Parameter(torch.zeros(2))).tolist())
        """,
        server.socket,
    )
    assert output == "[-1.0, -2.0]"
