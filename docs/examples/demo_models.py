"""For the demo: a model's tensors, from safetensors files, from Hugging Face or generated."""

import json
import sys
import threading
from collections.abc import Callable
from functools import partial
from pathlib import Path

import ml_dtypes
import numpy as np
import safetensors
from huggingface_hub import constants, get_session, hf_hub_download
from huggingface_hub.errors import HFValidationError
from huggingface_hub.utils import validate_repo_id

DEFAULT_MODEL = "distilbert/distilgpt2"
WEIGHTS = "model.safetensors"
INDEX = "model.safetensors.index.json"
HUB_PATIENCE_S = 10

DTYPES = {
    "BOOL": np.bool_,
    **{f"I{bits}": f"int{bits}" for bits in (8, 16, 32, 64)},
    **{f"U{bits}": f"uint{bits}" for bits in (8, 16, 32, 64)},
    **{f"F{bits}": f"float{bits}" for bits in (16, 32, 64)},
    "C64": np.complex64,
    "BF16": ml_dtypes.bfloat16,
    "F8_E4M3": ml_dtypes.float8_e4m3fn,
    "F8_E4M3FNUZ": ml_dtypes.float8_e4m3fnuz,
    "F8_E5M2": ml_dtypes.float8_e5m2,
    "F8_E5M2FNUZ": ml_dtypes.float8_e5m2fnuz,
    "F8_E8M0": ml_dtypes.float8_e8m0fnu,
}

Model = dict[str, np.ndarray]


class ModelError(Exception):
    """The model cannot be found, read or used."""


def map_file(path: Path) -> Model:
    """Maps the tensors in place. The library checks the file, but could only copy them out."""
    try:
        with safetensors.safe_open(path, "numpy"):
            content = np.asarray(np.memmap(path, mode="r"))
    except (OSError, safetensors.SafetensorError) as error:
        raise ModelError(f"cannot read {path} as a safetensors file: {error}") from error
    data_start = 8 + int.from_bytes(content[:8].tobytes(), "little")
    header = json.loads(content[8:data_start].tobytes())
    header.pop("__metadata__", None)
    model = {}
    for name, entry in header.items():
        if entry["dtype"] not in DTYPES:
            raise ModelError(f"{path}: '{name}' has the unsupported dtype {entry['dtype']}")
        data = content[data_start:][slice(*entry["data_offsets"])]
        model[name] = data.view(DTYPES[entry["dtype"]]).reshape(entry["shape"])
    return model


def map_files(paths: list[Path]) -> Model:
    model: Model = {}
    for path in paths:
        tensors = map_file(path)
        if twice := model.keys() & tensors.keys():
            raise ModelError(f"'{min(twice)}' is in {path} and in another file; name one file")
        model |= tensors
    return model


def map_index(index: Path, locate: Callable[[str], Path]) -> Model:
    try:
        weight_map = json.loads(index.read_bytes())["weight_map"]
        files = sorted({str(name) for name in weight_map.values()})
    except (OSError, ValueError, LookupError, TypeError, AttributeError) as error:
        raise ModelError(f"cannot read {index} as a safetensors index: {error!r}") from error
    model = map_files([locate(name) for name in files])
    if missing := weight_map.keys() - model.keys():
        raise ModelError(f"{index} lists '{min(missing)}', which is in none of its files")
    return model


def map_path(path: Path) -> Model:
    if path.is_dir():
        indexes = sorted(path.glob("*.safetensors.index.json"))
        if len(indexes) > 1:
            raise ModelError(f"{path} has {len(indexes)} indexes; name one")
        if not indexes:
            return map_files(sorted(path.glob("*.safetensors")))
        path = indexes[0]
    return map_index(path, path.parent.joinpath) if path.suffix == ".json" else map_file(path)


def hub_answers() -> bool:
    """Any answer counts. A thread asks, because a name lookup has no timeout."""
    session = get_session()
    answered = threading.Event()

    def ask() -> None:
        try:
            session.head(constants.ENDPOINT, timeout=HUB_PATIENCE_S)
        except Exception:  # which kinds depends on the hub's HTTP library
            return
        answered.set()

    thread = threading.Thread(target=ask, daemon=True)
    thread.start()
    thread.join(HUB_PATIENCE_S)
    return answered.is_set()


def download(name: str, file: str, *, cached_only: bool) -> Path:
    try:
        return Path(hf_hub_download(name, file, local_files_only=cached_only))
    except Exception as error:
        # The library words some refusals as a lost connection; their cause has the truth.
        cause = error.__cause__ or error
        response = getattr(cause, "response", None)
        reason = f"HTTP status {response.status_code}" if response is not None else str(cause)
        raise ModelError(
            f"'{name}' is no local file, and Hugging Face did not give its {file} ({reason}); "
            "check the name, and log in if the model is gated"
        ) from error


def map_hub(name: str, *, cached_only: bool) -> Model:
    locate = partial(download, name, cached_only=cached_only)
    try:
        weights = locate(WEIGHTS)
    except ModelError as no_weights:
        try:
            index = locate(INDEX)
        except ModelError:
            raise no_weights from None
        return map_index(index, locate)
    return map_file(weights)


def generate_default_model() -> Model:
    width, positions, vocabulary, layers = 768, 1024, 50257, 6
    weights = {"wte": (vocabulary, width), "wpe": (positions, width), "ln_f": (width,)}
    shapes = {}
    for layer in range(layers):
        shapes[f"h.{layer}.attn.bias"] = (1, 1, positions, positions)
        weights |= {
            f"h.{layer}.ln_1": (width,),
            f"h.{layer}.ln_2": (width,),
            f"h.{layer}.attn.c_attn": (width, 3 * width),
            f"h.{layer}.attn.c_proj": (width, width),
            f"h.{layer}.mlp.c_fc": (width, 4 * width),
            f"h.{layer}.mlp.c_proj": (4 * width, width),
        }
    for module, shape in weights.items():
        shapes[f"{module}.weight"] = shape
        if module not in ("wte", "wpe"):
            shapes[f"{module}.bias"] = shape[-1:]
    random = np.random.default_rng(0)
    return {f"transformer.{key}": random.random(shape, np.float32) for key, shape in shapes.items()}


def is_hub_name(name: str) -> bool:
    try:
        validate_repo_id(name)
    except HFValidationError:
        return False
    return not name.endswith((".safetensors", ".json"))


def load_model(name: str) -> tuple[Model, str]:
    """The tensors, and a few words on where they are from."""
    if name and Path(name).exists():
        model = map_path(Path(name))
    elif not is_hub_name(name):
        raise ModelError(f"'{name}' is no file or folder, and not a Hugging Face name")
    elif hub_answers():
        model = map_hub(name, cached_only=False)
    else:
        try:
            model = map_hub(name, cached_only=True)
        except ModelError:
            print(f"demo: offline: cannot fetch {name}; using generated tensors", file=sys.stderr)
            return generate_default_model(), f"generated in the shapes of {DEFAULT_MODEL}"
        print(f"demo: offline: using the cached copy of {name}", file=sys.stderr)
    if not any(tensor.size for tensor in model.values()):
        raise ModelError(f"{name} holds no safetensors data")
    return model, name
