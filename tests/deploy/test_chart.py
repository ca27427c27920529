"""Installs the chart through a real API server, which admits pods but has no node to run them."""

import json
import os
import subprocess
from functools import partial

import httpx
import pytest

from benchmarks.load import free_port, serving

pytestmark = pytest.mark.deploy

EVERYTHING = {
    "models": ["t5"],
    "modelVolume": {"persistentVolumeClaim": {"claimName": "bundles"}},
    "apiKey": {"secretName": "regard-key"},
    "options": {
        "max-characters": 2_000_000,
        "max-wait-s": 2.5,
        "watch": True,
        "cors-origins": ["https://a.example"],
    },
    "strategy": {"type": "Recreate"},
    "autoscaling": {"enabled": True},
    "serviceMonitor": {"enabled": True, "labels": {"release": "prometheus"}},
    "runtimeClassName": "nvidia",
    "nodeSelector": {"pool": "gpu"},
    "tolerations": [{"key": "nvidia.com/gpu", "operator": "Exists"}],
}
PREREQUISITES = """
apiVersion: v1
kind: Namespace
metadata: {name: strict, labels: {pod-security.kubernetes.io/enforce: restricted}}
---
apiVersion: node.k8s.io/v1
kind: RuntimeClass
metadata: {name: nvidia}
handler: nvidia
---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata: {name: servicemonitors.monitoring.coreos.com}
spec:
  group: monitoring.coreos.com
  scope: Namespaced
  names: {kind: ServiceMonitor, plural: servicemonitors}
  versions:
    - name: v1
      served: true
      storage: true
      schema: {openAPIV3Schema: {type: object, x-kubernetes-preserve-unknown-fields: true}}
"""


@pytest.fixture(scope="module")
def cluster(run, start, eventually, tmp_path_factory):
    """Runs kubectl or helm in a namespace that enforces the restricted standard."""
    folder, port = tmp_path_factory.mktemp("cluster"), free_port()
    etcd, peers = (f"http://127.0.0.1:{free_port()}" for _ in range(2))
    key, tokens, config = (folder / name for name in ("key", "tokens", "config"))
    run("openssl", "genrsa", "-out", key)
    tokens.write_text("secret,admin,1,system:masters\n")
    start(
        *("etcd", f"--data-dir={folder}/etcd", f"--listen-peer-urls={peers}"),
        *(f"--listen-client-urls={etcd}", f"--advertise-client-urls={etcd}"),
    )
    start(
        *("kube-apiserver", f"--etcd-servers={etcd}", f"--cert-dir={folder}"),
        *("--bind-address=127.0.0.1", "--advertise-address=127.0.0.1", f"--secure-port={port}"),
        *("--endpoint-reconciler-type=none", "--service-cluster-ip-range=10.0.0.0/24"),
        *(f"--token-auth-file={tokens}", "--service-account-issuer=test"),
        *(f"--service-account-key-file={key}", f"--service-account-signing-key-file={key}"),
    )
    call = partial(run, env=os.environ | {"KUBECONFIG": str(config)})
    where = f"--server=https://127.0.0.1:{port}", f"--certificate-authority={folder}/apiserver.crt"
    eventually((folder / "apiserver.crt").exists)
    call("kubectl", "config", "set-cluster", "test", *where)
    call("kubectl", "config", "set-credentials", "test", "--token=secret")
    call(
        "kubectl",
        "config",
        "set-context",
        "test",
        "--cluster=test",
        "--user=test",
        "--namespace=strict",
    )
    call("kubectl", "config", "use-context", "test")
    ready = ["kubectl", f"--kubeconfig={config}", "get", "--raw=/readyz"]
    eventually(lambda: subprocess.run(ready, capture_output=True).returncode == 0, timeout_s=90)
    start(
        "kube-controller-manager",
        f"--kubeconfig={config}",
        "--secure-port=0",
        "--leader-elect=false",
    )
    call("kubectl", "apply", "-f", "-", input=PREREQUISITES)
    call("kubectl", "wait", "--for=condition=Established", "crd", "--all")
    return call


@pytest.fixture
def install(cluster, eventually):
    """Gives a release's objects by kind, once its pod has been admitted."""

    def objects(release, *options, values=None):
        command = "helm", "install", release, "docker/chart", *options, "--values=-"
        cluster(*command, input=json.dumps(values or {}))
        kinds = "pods,deployments,services,hpa,pdb,servicemonitors"
        found = {}

        def admitted():
            selector = f"--selector=app.kubernetes.io/instance={release}"
            items = json.loads(cluster("kubectl", "get", kinds, selector, "-o=json"))["items"]
            found.update({each["kind"]: each["spec"] for each in items})
            return "Pod" in found

        eventually(admitted, timeout_s=60)
        return found

    return objects


def test_the_defaults_ask_for_a_gpu_and_leave_time_to_drain(install):
    found = install("regard")
    assert set(found) == {"Pod", "Deployment", "Service", "PodDisruptionBudget"}
    [container] = found["Pod"]["containers"]
    assert container["resources"]["limits"]["nvidia.com/gpu"] == "1"
    assert container["args"][:4] == ["serve", "/models/vit", "/models/swin", "/models/t5"]
    assert {"--device=cuda", "--drain-timeout-s=300"} <= set(container["args"])
    assert container["lifecycle"]["preStop"]["exec"]["command"] == ["sleep", "10"]
    assert found["Pod"]["terminationGracePeriodSeconds"] > 310
    assert found["Pod"]["enableServiceLinks"] is False


def test_the_namespace_does_refuse_a_careless_pod(cluster, install):
    install("careful")
    with pytest.raises(AssertionError, match="violates PodSecurity"):
        cluster("kubectl", "run", "careless", "--image=regard")


def test_the_cpu_values_ask_for_no_gpu_and_scale_on_cpu(install):
    found = install(
        "cpu", "--values=docker/chart/values-cpu.yaml", "--set=autoscaling.enabled=true"
    )
    [container] = found["Pod"]["containers"]
    assert set(container["resources"]["limits"]) == {"cpu", "memory"}
    assert container["image"].endswith("-cpu")
    assert found["HorizontalPodAutoscaler"]["metrics"][0]["resource"]["name"] == "cpu"


def test_every_value_reaches_the_pod_and_the_server_takes_its_arguments(install, command, bundles):
    found = install("everything", values=EVERYTHING)
    pod, [container] = found["Pod"], found["Pod"]["containers"]
    assert (pod["runtimeClassName"], pod["nodeSelector"]) == ("nvidia", {"pool": "gpu"})
    assert EVERYTHING["tolerations"][0] in pod["tolerations"]
    assert pod["volumes"] == [{"name": "models", **EVERYTHING["modelVolume"]}]
    assert container["env"][0]["valueFrom"]["secretKeyRef"]["name"] == "regard-key"
    assert found["Deployment"]["strategy"] == {"type": "Recreate"}
    arguments = [each.replace("/models", str(bundles)) for each in container["args"]]
    with serving([*command, *arguments, "--device=cpu"]) as server:
        for probe in ("startupProbe", "readinessProbe", "livenessProbe"):
            assert httpx.get(server.url + container[probe]["httpGet"]["path"]).is_success
        scraped = httpx.get(server.url + found["ServiceMonitor"]["endpoints"][0]["path"]).text
    assert found["HorizontalPodAutoscaler"]["metrics"][0]["pods"]["metric"]["name"] in scraped
