"""Tables of keypoints: one row per joint (long) or per pose (wide)."""

from dataclasses import replace
from pathlib import Path

from gcnsearch.data.reading.filewise import FileReader, Recording
from gcnsearch.data.reading.formats import sheets
from gcnsearch.data.reading.formats.sheets import find_sheets
from gcnsearch.data.reading.reader import ClipStream, ReadContext
from gcnsearch.data.reading.schema.columns import is_header
from gcnsearch.data.reading.schema.headerless import find_headerless_sheets, read_headerless_sheet
from gcnsearch.data.reading.schema.table_rows import TableRows
from gcnsearch.data.reading.source import Source
from gcnsearch.utils.errors import InputError


class Table(FileReader):
    """Long and wide tables in CSV, xlsx or Parquet, as from MediaPipe, YOLO or a spreadsheet."""

    suffixes = (*sheets.SUFFIXES, ".txt")
    is_generic = True

    def find_recordings(self, source: Source) -> list[Recording]:
        # A .txt file next to other tables is assumed to be a README.
        files = source.list_files(*sheets.SUFFIXES) or source.list_files(".txt")
        return [Recording(source.get_relative_name(file), [file]) for file in files]

    def matches(self, file: Path, head: bytes) -> bool:
        try:
            return bool(find_sheets(file, is_header) or find_headerless_sheets(file))
        except (InputError, OSError):
            return False

    def parse(self, recording: Recording, context: ReadContext) -> ClipStream:
        file = recording.file
        tables_with_header = find_sheets(file, is_header)
        tables = tables_with_header or find_headerless_sheets(file)
        if not tables:
            raise InputError(
                f"has no header that names keypoints; it starts with: {sheets.format_first_row(file)}",
                "A long table needs the columns frame, joint, x and y.\n"
                "A wide one needs an x and a y for each joint, such as x0, y0 or nose_x, nose_y.",
            )
        context = replace(context, is_single_file=context.is_single_file and len(tables) == 1)
        for sheet in tables:
            name = recording.name if len(tables) == 1 else f"{recording.name}/{sheet.worksheet}"
            if tables_with_header:
                yield from TableRows(sheet, context).read_clips(name)
            else:
                yield from read_headerless_sheet(sheet, name, context)
