"""Runs each test of this folder on every case."""

from __future__ import annotations

import pytest

from tests.support import cases


@pytest.fixture(params=cases.CASES, ids=lambda path: path.stem)
def case(request):
    return request.param


@pytest.fixture
def recorded(case, oracle_version):
    """The directory with OpenTofu's side of the case, which is recorded once."""
    return cases.recording(case, oracle_version)
