"""Data, initial values and scripts in; CODA files, R dumps and tables out."""

from . import commands
from .dataset import Dataset, document_blocks, load_data, load_inits, read_data
from .disk import read_text
from .script import parse_script
from .writers import write_coda, write_coda_table, write_csv, write_dump

__all__ = [
    "Dataset",
    "commands",
    "document_blocks",
    "load_data",
    "load_inits",
    "parse_script",
    "read_data",
    "read_text",
    "write_coda",
    "write_coda_table",
    "write_csv",
    "write_dump",
]
