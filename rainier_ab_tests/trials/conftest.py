from dataclasses import replace

import pytest

import rainier_ab as ab
from rainier_ab_tests.feed import shadow_clock  # noqa: F401  (a fixture)
from rainier_ab_tests.support import SMALL_MARKET, copy_workspace


@pytest.fixture(scope="session")
def planted_template(tmp_path_factory):
    sources = tmp_path_factory.mktemp("sources")
    replace(SMALL_MARKET, edge=0.02).write(sources)
    workspace = ab.init_workspace(tmp_path_factory.mktemp("planted"))
    ab.ingest(workspace, sources)
    return workspace


@pytest.fixture
def planted(planted_template, tmp_path):
    """A market in which more weight on money flow is a large, true edge."""
    return copy_workspace(planted_template, tmp_path / "planted")
