import shutil
import socket
import ssl
import subprocess

import httpx
import psutil
import pytest

from benchmarks.load import free_port

pytestmark = pytest.mark.skipif(not shutil.which("openssl"), reason="openssl is not installed")


@pytest.fixture(scope="module")
def keys(tmp_path_factory):
    folder = tmp_path_factory.mktemp("tls")
    request = "openssl req -x509 -newkey rsa:2048 -days 1 -subj /CN=test -passout pass:word"
    request += " -addext subjectAltName=IP:127.0.0.1 -keyout key.pem -out cert.pem"
    subprocess.run(request.split(), cwd=folder, check=True, capture_output=True)
    return folder / "cert.pem", folder / "key.pem"


def is_ready(client):
    try:
        return client.get("/readyz").is_success
    except httpx.ConnectError:
        return False


@pytest.mark.parametrize("workers", ["1", "2"])
def test_https_serves_only_clients_that_the_authority_signed(
    bundles, command, keys, photo, eventually, workers
):
    (certificate, key), port = keys, free_port()
    options = ["--ssl-certfile", certificate, "--ssl-keyfile", key, "--ssl-ca-certs", certificate]
    options += ["--ssl-keyfile-password", "word", "--workers", workers, "--port", str(port)]
    known, stranger = (ssl.create_default_context(cafile=certificate) for _ in range(2))
    known.load_cert_chain(certificate, key, "word")
    server = psutil.Popen([*command, "serve", bundles / "vit", *options], stderr=subprocess.PIPE)
    try:
        client = httpx.Client(base_url=f"https://127.0.0.1:{port}", verify=known, timeout=30)
        eventually(lambda: is_ready(client), timeout_s=60)
        assert client.post("/classify", content=photo()).is_success
        assert client.post("/classify", content=bytes(70 * 2**20)).status_code == 413
        client.close()
        with pytest.raises(httpx.TransportError):
            httpx.get(f"https://127.0.0.1:{port}/readyz", verify=stranger)
        bare = socket.create_connection(("127.0.0.1", port), timeout=20)
        with known.wrap_socket(bare, server_hostname="127.0.0.1") as connection:
            connection.sendall(b"nonsense\r\n\r\n")
            assert connection.recv(4096).startswith(b"HTTP/1.1 400")
    finally:
        server.terminate()
        log = server.communicate(timeout=30)[1].decode()
    assert f"Ready at https://127.0.0.1:{port}" in log
    assert '"error"' not in log


@pytest.mark.parametrize(
    ("flags", "cause"),
    [
        ("--ssl-keyfile {key}", "needs --ssl-certfile"),
        ("--ssl-certfile {certificate}.old", "ssl"),
        ("--ssl-certfile {certificate}", "TLS cannot start"),
        ("--ssl-certfile {certificate} --ssl-keyfile {key} --ssl-keyfile-password no", "password"),
        ("--otlp-endpoint collector:4318", "URL"),
    ],
)
def test_a_mistake_in_these_flags_gets_one_line(bundles, command, keys, flags, cause):
    arguments = flags.format(certificate=keys[0], key=keys[1]).split()
    serve = [*command, "serve", bundles / "vit", "--port", "0", *arguments]
    ended = subprocess.run(serve, capture_output=True, text=True, timeout=60)
    [line] = ended.stderr.splitlines()
    assert (ended.returncode, cause in line) == (1, True)
