"""Import UI-PRMD as 20 classes: ten movements, each performed correctly or not. Even subjects are the test part.

python benchmarks/ui_prmd.py FILE.npz OUT

The file holds `x` (clips, xyz, frames, joints), `label`, `correct`, `subject` and each joint's `parents`.
"""

import sys
import tempfile
from pathlib import Path

import numpy as np
import yaml

import gcnsearch

LIMBS = [["collar", "upper_arm", "forearm", "hand"], ["upper_leg", "lower_leg", "foot", "toes"]]
JOINTS = ["waist", "spine", "chest", "neck", "head", "head_tip"] + [
    f"{side}_{joint}" for limb in LIMBS for side in ("left", "right") for joint in limb
]


def main(source_path, output_directory):
    arrays = np.load(source_path)
    edges = [[joint, int(parent)] for joint, parent in enumerate(arrays["parents"]) if parent >= 0]
    labels = 2 * arrays["label"] + arrays["correct"]
    with tempfile.TemporaryDirectory() as directory:
        layout_file = Path(directory, "layout.yaml")
        layout_file.write_text(yaml.safe_dump({"joints": JOINTS, "edges": edges, "centre": 0}))
        array_file = Path(directory, "ui-prmd.npz")
        np.savez(array_file, x=arrays["x"], label=labels, subject=arrays["subject"])
        gcnsearch.import_dataset(
            array_file,
            output_directory,
            layout=layout_file,
            axes="NCTV",
            channels="xyz",
            split="subjects=2,4,6,8,10",
        )


if __name__ == "__main__":
    main(*sys.argv[1:])
