"""What the tests and the benchmarks share: drivers, servers, generators and stand-ins. It does not use pytest."""

from pathlib import Path

ROOT = Path(__file__).parents[2]
