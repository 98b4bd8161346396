"""Marks that say with which of the operator's executors a scenario runs."""

from __future__ import annotations

import pytest

in_process = pytest.mark.parametrize("executor", ["in-process"])
by_job = pytest.mark.parametrize("executor", ["job"])
by_both = pytest.mark.parametrize("executor", ["in-process", "job"])
