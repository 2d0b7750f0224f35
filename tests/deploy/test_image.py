"""The image's launcher, which is what can be run of it with no container engine."""

import os
import shutil
import subprocess
import sys

import pytest

from tests.support.tools import ROOT

KERNEL = """import numpy
from detectors.graph.batch import _first_wild as kernel
kernel(numpy.zeros(1))
print("loaded" if kernel.stats.cache_hits else "compiled")
"""


@pytest.fixture
def launch(tmp_path):
    """Runs the launcher of an image whose command calls one kernel."""
    for folder in ("bin", "launch", "tmp"):
        (tmp_path / folder).mkdir()
    shutil.copy(ROOT / "deploy/image/processor.sh", tmp_path / "launch")
    launcher = shutil.copy(ROOT / "deploy/image/launch.sh", tmp_path / "launch/oddedge")
    (tmp_path / "bin/oddedge").write_text(f"#!{sys.executable}\n{KERNEL}")
    (tmp_path / "bin/oddedge").chmod(0o755)
    return lambda tmp: subprocess.run(
        [launcher], env=os.environ | {"TMPDIR": str(tmp)}, capture_output=True, text=True
    )


def test_the_launcher_loads_the_image_s_kernels_from_a_copy(launch, tmp_path):
    building = ". launch/processor.sh; NUMBA_CACHE_DIR=kernels bin/oddedge"
    built = subprocess.check_output(building, shell=True, cwd=tmp_path)
    assert (built, launch(tmp_path / "tmp").stdout) == (b"compiled\n", "loaded\n")
    assert list(tmp_path.glob("tmp/*/*/*.nbi"))


def test_the_launcher_asks_for_a_folder_that_it_can_write_to(launch, tmp_path):
    (tmp_path / "kernels").mkdir()
    done = launch(tmp_path / "none")
    assert done.returncode == 1
    assert "the image needs a writable" in done.stderr
