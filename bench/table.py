"""The main tables of docs/performance.md, and its plot, from the recorded results.

python -m bench.table
"""

from typing import NamedTuple

from matplotlib.figure import Figure

from bench.results import DOCS, recorded, rewrite_table

WHOLE = {
    "full": "products-like",
    "cnr": "cnr-2000, shells only",
}
PIPELINES = {
    "default": "Ours, by default",
    "lean": "Ours, lean",
    "lean_longer": "Ours, lean with four epochs",
    "lean_walks": "Ours, lean with walks and two epochs",
    "sign": "PyG: SIGN and an MLP",
    "sage": "PyG: GraphSAGE, sampled",
    "release": "Ours at commit 40e90fe",
}


class Comparison(NamedTuple):
    command: str
    unit: str
    name: str
    ours: float
    peer: float
    target: float

    @property
    def ratio(self):
        return self.peer / self.ours if self.unit == "s" else self.ours / self.peer


def of_tokens():
    results = recorded("tokens")
    one, two = results["one_worker"], results["two_workers"]
    sketched = two["shells"] + two["survey"]
    return [
        ("Sketched / projected exact", sketched, results["exact_projected"], 500),
        ("Precompute, two workers / one", sum(two.values()), sum(one.values()), 1.5),
    ]


def comparisons():
    exact, step = recorded("exact"), recorded("step")["rows_per_second"]
    one, two = recorded("streaming")["rows_per_second"].values()
    hops = recorded("hops")
    hop = hops["one_hop"]
    rows = {
        ("hops", "s"): [
            ("Files to three hops / ogb and `SIGN(3)`", hops["ours"], hops["sign"], 3),
            ("One hop / `embedding_bag`, float16", hop["ours"], hop["bag_float16"], 1),
        ],
        ("tokens", "s"): of_tokens(),
        ("exact", "s"): [
            ("Exact shells / SciPy, Computers", *exact["computers"].values(), 5),
            ("Exact shells / SciPy, ogbn-arxiv", *exact["ogbn_arxiv"].values(), 5),
        ],
        ("step", "rows/s"): [("Training step / stock encoder", step["satg"], step["stock"], 3)],
        ("streaming", "rows/s"): [
            ("Streamed / in-memory training", one["streamed"], one["in_memory"], 0.9),
            ("Training, two workers / one", two["streamed"], one["streamed"], 1.8),
        ],
    }
    return [Comparison(*key, *row) for key, each in rows.items() for row in each]


def speed_table(rows):
    yield ["Measure", "Ours", "Peer", "Speed-up", "Target", "Command"]
    for row in rows:
        figures = [f"{x:,.{int(x < 1000)}f} {row.unit}" for x in (row.ours, row.peer)]
        ratio = f"{row.ratio:,.{2 * (row.ratio < 100)}f}×"
        target = f"{row.target}×" + ", missed" * (row.ratio < row.target)
        yield [row.name, *figures, ratio, target, f"`{row.command}`"]


def pipelines_table():
    yield ["Files to scores", "Seconds", "Peak memory", "Validation", "Test"]
    results = recorded("files-to-scores")
    for key, name in PIPELINES.items():
        run = results[key]
        scores = (f"{100 * run[part]:.2f}" for part in ("valid", "test"))
        yield [name, f"{run['seconds']:,.0f}", f"{run['memory'] / 2**30:.2f}", *scores]


def whole_table():
    yield ["Graph", "Nodes", "Features", "`--memory`", "Seconds", "Peak memory", "Peak disk"]
    for key, name in WHOLE.items():
        run = recorded(f"whole-{key}")
        seconds, memory, disk = (
            (run["measured"][each], run["planned"][each]) for each in ("seconds", "memory", "disk")
        )
        yield [
            name,
            f"{run['nodes']:,}",
            *(f"{run[each] / 2**30:.2f}" for each in ("feature_bytes", "budget")),
            "{:,.0f} ({:,.0f})".format(*seconds),
            *(f"{got / 2**30:.2f} ({planned / 2**30:.2f})" for got, planned in (memory, disk)),
        ]


def papers_table():
    yield ["papers-like", "`--memory`", "Minutes", "Peak memory", "Peak disk", "Read"]
    units = {"seconds": 60, "memory": 2**30, "disk": 2**30, "read": 2**30}
    for run in (recorded(f"papers-{name}") for name in ("tenth", "quarter", "largest")):
        yield [
            f"{run['nodes'] / 1e6:g}M nodes, {run['edges'] / 1e6:,.0f}M edges",
            f"{run['budget'] / 2**30:.1f}",
            *(
                f"{run['measured'][each] / unit:.1f} ({run['planned'][each] / unit:.1f})"
                for each, unit in units.items()
            ),
        ]


def plot(rows):
    names = [row.name.replace("`", "") for row in rows]
    figure = Figure(figsize=(8, 4.2), layout="constrained")
    axes = figure.subplots()
    axes.scatter([row.ratio for row in rows], names, color="#1f5fa8", label="measured", zorder=3)
    targets = [row.target for row in rows]
    axes.scatter(targets, names, color="#c2571a", marker="|", s=220, label="target")
    axes.axvline(1, color="#888", linewidth=0.8)
    axes.set(xscale="log", xlabel="times as fast as the peer")
    axes.xaxis.set_major_formatter("{x:g}")
    axes.invert_yaxis()
    axes.grid(axis="y", color="#eee")
    axes.legend(loc="lower right")
    figure.savefig(DOCS / "speed.png", dpi=90)


if __name__ == "__main__":
    for table in (pipelines_table(), speed_table(comparisons()), whole_table(), papers_table()):
        rewrite_table(DOCS / "performance.md", *table)
    plot(comparisons())
