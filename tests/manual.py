"""The code in the README and the manual, so that tests run what readers are shown."""

import re
from pathlib import Path

import numpy as np

import tarena

ROOT = Path(__file__).parents[1]


def examples(page, language="python"):
    return re.findall(rf"^```{language}\n(.*?)^```$", (ROOT / page).read_text(), re.M | re.S)


def run_example(code, **given):
    """`given` are the names that the text around it introduces. Gives all names at its end."""
    names = {"np": np, "tarena": tarena, **given}
    exec(code, names)
    return names
