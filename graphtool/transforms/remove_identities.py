from graphtool.analysis.effects import Effects, works_in_place
from graphtool.ir.dtypes import is_ref
from graphtool.ir.graph import Graph
from graphtool.rewrite.bypass import bypass
from graphtool.rewrite.cleanup import sweeping
from graphtool.steps import transform

_IDENTITIES = ("Identity", "IdentityN", "StopGradient", "PreventGradient", "Snapshot")


@transform("Deploy")
def remove_identities(graph: Graph) -> None:
    """Bypass Identity, IdentityN, StopGradient, PreventGradient and Snapshot.

    One stays if it is a feed or a fetch, marks a v1 branch, reads a v1 variable, moves a tensor to
    another device, is a colocation target, or joins more control edges than its consumers could
    take over. Gradients taken of the result may differ.

    Example: graphtool remove-identities model.pb -o lean.pb
    """
    all_effects = Effects(graph.library)
    for body in graph.bodies():
        if found := {node for node in body.nodes if node.op in _IDENTITIES}:
            effects = all_effects.of(body)
            if works_in_place(body) or any(is_ref(graph.library.dtype(n.out())) for n in effects):
                found = {node for node in found if node.op != "Snapshot"}  # Its copy may matter.
            with sweeping(body, all_effects) as protected:
                bypass(body, effects, protected, found=found)
