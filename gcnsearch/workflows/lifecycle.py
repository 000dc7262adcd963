"""The lifecycle that searches, trainings and comparisons share, whether they are new or resumed."""

from abc import ABC, abstractmethod
from typing import Any, Generic, TypeVar

from gcnsearch.reporting.page import report
from gcnsearch.runtime.device import Runtime
from gcnsearch.storage.records import RuntimeRecord
from gcnsearch.storage.run_directory import RunDirectory
from gcnsearch.utils.schema import StoredModel

Result = TypeVar("Result")


class Run(ABC, Generic[Result]):
    """The work of one run directory. A new run and a resumed one both go through `complete`."""

    def __init__(self, directory: RunDirectory) -> None:
        self.directory = directory

    def complete(self) -> Result:
        """Lock the directory, do the remaining work, and write `result.json` and the report."""
        with self.directory.open_for_writing():
            self.prepare()
            stored = self.directory.read_result()
            if stored is None:
                stored = self.execute().to_json_data()
                self.directory.write_result(stored)
            result = self.load_result(stored)
        report(self.directory.path)
        return result

    def prepare(self) -> None:
        """Update the locked directory before its result is looked up. A subclass may delete the result."""

    @abstractmethod
    def execute(self) -> StoredModel:
        """Do the work that the log and the checkpoint do not already hold, and return the result to store."""

    @abstractmethod
    def load_result(self, stored: dict[str, Any]) -> Result:
        """Return the caller's result, given the content of `result.json`."""


def create_runtime_record(runtime: Runtime, worker_count: int) -> RuntimeRecord:
    return RuntimeRecord(**runtime.describe(), worker_count=worker_count)
