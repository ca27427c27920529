"""Draws latency against throughput."""

from matplotlib.figure import Figure
from matplotlib.ticker import ScalarFormatter


def plot_latency(curves, path):
    """`curves` has, by model and then by server, a run for each number of clients."""
    figure = Figure((3.6 * len(curves), 3.4), layout="constrained")
    panels = figure.subplots(1, len(curves), squeeze=False)[0]
    for panel, (model, servers) in zip(panels, curves.items(), strict=True):
        for name, runs in servers.items():
            points = [(run.rate, run.percentile_ms(50)) for run in runs]
            panel.plot(*zip(*points, strict=True), marker="o", markersize=4, label=name)
        panel.set(title=model, xlabel="Requests/s", yscale="log", xlim=0)
        panel.yaxis.set_major_formatter(ScalarFormatter())
        panel.grid(alpha=0.3, which="both")
        panel.legend(fontsize="x-small", loc="upper left")
    panels[0].set_ylabel("Median latency, ms")
    figure.savefig(path, dpi=100)
