"""When the agent may trust Envoy's counters."""

from types import SimpleNamespace

import pytest

from meshpass_agent.xds_proxy.on_demand.idle import may_hide_counters


@pytest.mark.parametrize(
    ("text", "may_hide"),
    [
        ("stats_flush_interval: 2s", False),
        ("stats_config: {stats_matcher: {reject_all: true}}", True),
        ('{"statsConfig": {"statsMatcher": {"rejectAll": true}}}', True),
        (None, True),
    ],
)
def test_only_an_override_that_filters_statistics_stops_the_dropping(tmp_path, text, may_hide):
    override = tmp_path / "override.yaml"
    if text:
        override.write_text(text)
    config = SimpleNamespace(proxy=SimpleNamespace(bootstrap_override=override))

    assert may_hide_counters(config) is may_hide
