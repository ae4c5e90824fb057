"""One round of balancing: a pure function from the map and the nodes' reports to steps."""

from itertools import chain, islice

from rankband_coordinator.metadata.state import ClusterState
from rankband_coordinator.placement.balance import ahead, bands, mending, partitions, required
from rankband_coordinator.placement.balance.layout import Layout
from rankband_coordinator.placement.steps import Proposal
from rankband_coordinator.report import Reports


def balance(
    state: ClusterState, reports: Reports, *, only_required: bool = False
) -> list[Proposal]:
    """The most pressing steps first. Each is planned as if those before it were done.

    While a node is away or another step runs, the reports mislead, so it plans only what a drain
    or a pin requires.
    """
    if not state.map:
        return []
    layout = Layout(state, reports)
    plans = [required.plan(layout)]
    settled = not state.steps and all(n in state.staying and n in reports for n in state.nodes)
    if settled and not only_required:
        plans += [
            mending.mend(layout),
            ahead.split_ahead(layout),
            bands.relieve(layout),
            partitions.even_out(layout),
            bands.even_out(layout),
            bands.tidy(layout),
        ]
    return list(islice(chain(*plans), max(0, state.tuning.most_steps - len(state.steps))))
