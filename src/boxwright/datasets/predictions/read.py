"""Recognising a detector's saved output, and reading it onto the dataset that it was run on."""

from pathlib import Path

from boxwright.datasets.dataset import Dataset
from boxwright.datasets.discovery import layouts
from boxwright.datasets.formats.coco_json import BoxColumns
from boxwright.datasets.formats.reading import Reading
from boxwright.datasets.predictions import label_folders, results
from boxwright.datasets.predictions.columns import Columns
from boxwright.datasets.predictions.placing import aligned
from boxwright.errors import FileError
from boxwright.storage import run_records


def read_predictions(
    path: Path, truth: Dataset, reading: Reading, columns: Columns | None
) -> Dataset:
    """Read whatever is at `path`. With `columns`, it must be a folder of text files."""
    if path.is_dir() and run_records.records_file(path) is None:
        folders = reading.listings.walk(str(path))
        has_text_files = any(folder.texts for folder in folders)
        if label_folders.holds_labels_alone(folders) or (columns and has_text_files):
            return label_folders.read(path, folders, truth, reading, columns)
    if columns:
        cause = "is not a folder of text files, and so has no columns to state"
        raise FileError(path, cause, "Leave out --columns")
    if not layouts.is_json_file(path):
        return aligned(layouts.read_any(path, reading), truth)
    content = layouts.json_content(path)
    if isinstance(content, list | BoxColumns):
        return results.read(path, content, truth, reading)
    return aligned(layouts.read_json_file(path, content, reading), truth)
