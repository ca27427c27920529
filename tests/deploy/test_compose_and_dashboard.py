import json
from pathlib import Path

import httpx
import pytest

from benchmarks.load import free_port

pytestmark = pytest.mark.deploy

DASHBOARD = Path(__file__).parents[2] / "docker" / "dashboard.json"


@pytest.mark.parametrize("service", ["gpu", "cpu"])
def test_compose_reads_its_file(run, service):
    command = "docker-compose", "-f", "docker/compose.yaml", "config", "--format=json", service
    found = json.loads(run(*command))["services"][service]
    assert (found["build"]["target"], found["read_only"]) == (service, True)


def test_every_query_of_the_dashboard_finds_data_in_prometheus(client, start, eventually, tmp_path):
    target = f"{client.base_url.host}:{client.base_url.port}"
    job = {"job_name": "regard", "scrape_interval": "1s", "static_configs": [{"targets": [target]}]}
    (config := tmp_path / "prometheus.yml").write_text(json.dumps({"scrape_configs": [job]}))
    address = f"127.0.0.1:{free_port()}"
    start(
        *("prometheus", f"--config.file={config}", f"--storage.tsdb.path={tmp_path}"),
        f"--web.listen-address={address}",
    )

    def finds_data(query):
        client.post("/translate", json={"q": "Good morning to you. The train.", "target": "de"})
        for variable, value in {"$job": "regard", "$model": "t5", "$__rate_interval": "1m"}.items():
            query = query.replace(variable, value)
        try:
            response = httpx.get(f"http://{address}/api/v1/query", params={"query": query})
        except httpx.ConnectError:
            return False
        return response.is_success and response.json()["data"]["result"]

    for panel in json.loads(DASHBOARD.read_text())["panels"]:
        for each in panel["targets"]:
            eventually(lambda query=each["expr"]: finds_data(query), timeout_s=60)
