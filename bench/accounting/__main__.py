"""What usage, budgets and traces add to a request, LiteLLM on the same requests, and a year of usage."""

import argparse
import tempfile
from pathlib import Path

from accounting.requests import measure_features, measure_litellm
from accounting.year import measure_year

PARTS = {"cpu": measure_features, "litellm": measure_litellm, "year": measure_year}

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("part", choices=list(PARTS))
with tempfile.TemporaryDirectory() as folder:
    PARTS[parser.parse_args().part](Path(folder))
