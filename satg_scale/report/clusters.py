"""The report of clustering. It has no splits, so its metrics lie at the top of metrics.json."""

from satg_scale.report import text
from satg_scale.report.base import Report
from satg_scale.report.text import Record

_CLUSTERS_ON_TERMINAL = 12
_CLUSTERS_ON_PAGE = 100
_MOST_COLUMNS = 3


class ClusterReport(Report):
    template = "clusters.html"

    def page_values(self, metrics: Record, diagnostics: Record | None) -> Record:
        return {
            "model": metrics,
            "titles": self.metric_titles(metrics),
            "listed_clusters": metrics["clusters"][:_CLUSTERS_ON_PAGE],
        }

    def result_lines(self, metrics: Record) -> list[str]:
        clusters = metrics["clusters"]
        over_seeds = metrics.get("repeats", {})
        lines = [f"Put {metrics['scored']:,} nodes into {len(clusters):,} clusters"]
        for key, title in self.metric_titles(metrics).items():
            comparison = ""
            if "baseline" in metrics:
                comparison = f"; by features alone {metrics['baseline'][key]:.4f}"
            lines.append(text.metric_line(f"{title:<10}", metrics, key, over_seeds, comparison))
        lines += [_cluster_line(cluster) for cluster in clusters[:_CLUSTERS_ON_TERMINAL]]
        if len(clusters) > _CLUSTERS_ON_TERMINAL:
            lines.append(f"  and {len(clusters) - _CLUSTERS_ON_TERMINAL:,} more")
        return lines

    def describe_prediction(self, report: Record, path: str) -> list[str]:
        moved = f"{report['moved_nodes']:,} of the model's own nodes are now in another cluster"
        return [*super().describe_prediction(report, path), moved]

    def describe_explanation(self, explanation: Record) -> list[str]:
        node = f"Node {explanation['id']!r}"
        if "type" in explanation:
            node += f" of the type {explanation['type']!r}"
        others = [f"{each['cluster']} at {each['distance']:.3f}" for each in explanation["others"]]
        lines = [
            f"{node} is in cluster {explanation['cluster']}, "
            f"at {explanation['distance']:.3f} from its centroid",
            "  next nearest: " + ", ".join(others),
        ]
        if "new" in explanation:
            lines.append(text.novelty_line(explanation))
        lines += ["", "What draws it there, against a typical node:"]
        lines += text.reason_lines(explanation["reasons"])
        lines += ["", f"Neighbours: {explanation['degree']:,}"]
        for each in explanation["neighbours"]:
            ids = text.some_ids(each["ids"], each["nodes"])
            lines.append(f"  {each['nodes']:,} in cluster {each['cluster']}: {ids}")
        return lines


def _cluster_line(cluster: Record) -> str:
    line = f"  cluster {cluster['cluster']}: {cluster['nodes']:,} nodes"
    for column in cluster["columns"][:_MOST_COLUMNS]:
        direction = "high" if column["difference"] > 0 else "low"
        line += f"; {direction} {text.printable(column['column'])}"
    return line
