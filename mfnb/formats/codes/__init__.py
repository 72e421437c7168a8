"""The simulation codes: reading their outputs and writing their inputs."""

from mfnb.formats.codes.code import Code
from mfnb.formats.codes.output import Output
from mfnb.formats.codes.reading import read_result, read_results
from mfnb.formats.codes.registry import CODES
from mfnb.formats.codes.writing import copy_starter, template_relaxes, write_job

__all__ = ["CODES", "Code", "Output", "copy_starter", "read_result", "read_results", "template_relaxes", "write_job"]
