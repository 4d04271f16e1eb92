// Lays out the nodes of /cache as rows, however many there are.
//
// A branch runs from a fork to a leaf, taking the heaviest way at each further fork. It is
// {runs, start, end, forks, parent}. A run is a node with its `leaves`, and the `weight` in tokens
// and `active` state of all from it on.

function weigh(nodes) {
    const runs = new Map(nodes.map((node) => [node.id, { ...node, children: [] }]));
    const roots = [];
    for (const run of runs.values()) (runs.get(run.parent)?.children ?? roots).push(run);
    for (const run of [...runs.values()].reverse()) { // children first
        const sum = (name) => run.children.reduce((total, child) => total + child[name], 0);
        run.weight = run.tokens + sum("weight");
        run.leaves = sum("leaves") || 1;
        run.leadsToActive = run.active || sum("leadsToActive") > 0;
        run.children.sort((a, b) => b.weight - a.weight);
    }
    return roots;
}

function follow(first, parent) {
    const branch = { runs: [], start: first.start, forks: [], shown: [], parent };
    for (let run = first; run; run = run.children[0]) {
        branch.runs.push(run);
        branch.end = run.start + run.tokens;
        for (const other of run.children.slice(1)) branch.forks.push(other);
    }
    return branch;
}

const byImportance = (a, b) => b.leadsToActive - a.leadsToActive || b.weight - a.weight;

/** Gives at most `most` rows: those in use, and then the heaviest. No line between them crosses
 * another. `folded` has a {run, parent} for the first run of each subtree that got no row. */
export function layOut(nodes, most) {
    const top = { shown: [] };
    const roots = weigh(nodes);
    let folded = roots.map((run) => ({ run, parent: top }));
    for (let n = 0; n < most && folded.length > 0; n++) {
        folded.sort((a, b) => byImportance(a.run, b.run));
        const { run, parent } = folded.shift();
        const branch = follow(run, parent);
        parent.shown.push(branch);
        folded = folded.concat(branch.forks.map((fork) => ({ run: fork, parent: branch })));
    }
    const below = ({ shown }) =>
        shown
            .sort((a, b) => b.start - a.start || b.runs[0].weight - a.runs[0].weight)
            .flatMap((branch) => [branch, ...below(branch)]);
    return { rows: below(top), folded, leaves: roots.reduce((sum, run) => sum + run.leaves, 0) };
}
