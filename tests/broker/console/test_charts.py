"""What a chart draws where nothing was measured."""

from klamm.broker.client.groups import GroupDetail
from klamm.broker.console.rendering import plot
from klamm.broker.console.survey import ClusterSurvey, Sample
from klamm.broker.metadata.image import Image
from klamm.broker.monitoring.lag import PartitionProgress

UNKNOWN = None


def lines_of(*lags):
    """The chart of a group that has one of these lags at each point, or is absent at `...`."""
    survey = ClusterSurvey(None, None)
    for lag in lags:
        offsets = [PartitionProgress("orders", 0, 0, lag, lag, None)]
        group = GroupDetail("billing", "classic", "Empty", [], offsets)
        sample = Sample(Image(), groups={} if lag is ... else {"billing": group})
        survey.add_point(sample, sample, 5)
    return plot(survey.lags.get("billing", ()), len(survey.times), "lag")["runs"]


def test_a_lag_begins_where_its_group_was_first_seen():
    assert lines_of(..., ..., ..., 10, 5) == [[(75, 0), (100, 50)]]
    assert lines_of(..., ...) == []
    assert lines_of(10, ..., 10) == [[(100, 0)]]  # Another group of the same name


def test_a_lag_of_zero_is_drawn_and_an_unknown_one_is_not():
    assert lines_of(..., 0, 0, UNKNOWN, 10) == [[(25, 100), (50, 100)], [(100, 0)]]


def test_a_rate_was_zero_before_its_series():
    assert plot([10], 3, "rate")["runs"] == [[(0, 100), (50, 100), (100, 0)]]
    assert plot([], 0, "rate")["runs"] == []
