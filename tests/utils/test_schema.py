import math
from typing import Any

from pydantic import Field

from gcnsearch.utils.schema import StoredModel


class Record(StoredModel):
    row_count: int = Field(alias="rows")
    options: dict[str, Any] | None = None


def test_stored_model_uses_stored_keys_and_ignores_unknown_ones():
    record = Record.model_validate({"rows": 3, "added_later": 1})
    assert record.row_count == 3
    assert record.to_json_data() == {"rows": 3}


def test_stored_model_does_not_convert_infinity_to_null():
    assert Record(row_count=0, options={"scale": math.inf}).to_json_data()["options"] == {"scale": math.inf}
