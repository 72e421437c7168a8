"""Methane deliverable capacities from mfnb's own evaluator, with its default settings."""

import time

from mfnb.evaluators.methane import MethaneCapacity, MethaneEstimate
from scripts.examples import Example
from scripts.shelx import Block, read_blocks
from scripts.table import Row, fill_column


def fill_capacities(example: Example) -> None:
    MethaneEstimate()(read_blocks(example.structures_file)[-1].atoms())  # keeps compilation out of the CPU times
    fill_column(example, "capacity", _capacity)


def _capacity(block: Block) -> Row:
    began = time.process_time()
    value, error = MethaneCapacity()(block.atoms())
    seconds = time.process_time() - began
    return {"capacity": f"{value:z.2f}", "capacity_error": f"{error:.2f}", "capacity_seconds": f"{seconds:.2f}"}
