"""Search and train with default settings on 200 generated clips whose classes differ only in direction of travel.

PYTHONPATH=tests python benchmarks/default_settings.py
"""

import json
import tempfile
from pathlib import Path

import gcnsearch

from data.walking import create_walking_dataset


def main() -> None:
    dataset = create_walking_dataset()
    with tempfile.TemporaryDirectory() as directory:
        search = gcnsearch.run(data=dataset, out=Path(directory, "search"))
        validation = {key: value for key, value in search.summary().items() if key.startswith("validation")}
        print(json.dumps(validation))
        training = gcnsearch.retrain(search.run, data=dataset, out=Path(directory, "training"))
        print(json.dumps(training.summary()))


if __name__ == "__main__":
    main()
