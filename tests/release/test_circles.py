"""No module stands in an import circle. `lint-imports` compares siblings, so it misses one through an `__init__`."""

from graphlib import TopologicalSorter

import grimp


def test_the_modules_can_be_ordered_so_that_each_imports_only_earlier_ones():
    graph = grimp.build_graph("agent_core", "agent_workers", cache_dir=None)
    imports = {module: graph.find_modules_directly_imported_by(module) - {module} for module in graph.modules}
    order = list(TopologicalSorter(imports).static_order())  # raises CycleError, which names the circle
    assert order.index("agent_core.run.machine") < order.index("agent_workers.ledger.commit")
