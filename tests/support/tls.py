"""A certificate for loopback, and nginx in front of a collector."""

import re
import shutil
import socket
import subprocess
from contextlib import contextmanager
from pathlib import Path

import pytest

from testkit.collector import wait_until

DEPLOYMENT = Path(__file__).parents[2] / "docs" / "reference" / "deployment.md"
TEMPORARY = ("client_body", "proxy", "fastcgi", "uwsgi", "scgi")


def certificate(folder):
    """The files of the certificate and of its key."""
    if not shutil.which("openssl"):
        pytest.skip("needs openssl to make a certificate")
    cert, key = folder / "cert.pem", folder / "key.pem"
    options = "req -x509 -newkey ec -pkeyopt ec_paramgen_curve:prime256v1 -nodes -days 1 -subj /CN=test"
    names = ["-addext", "subjectAltName=IP:127.0.0.1", "-out", cert, "-keyout", key]
    subprocess.run(["openssl", *options.split(), *names], check=True, capture_output=True)
    return cert, key


@contextmanager
def nginx(folder, collector_url, edit=lambda text: text):
    """Runs the manual's configuration, with a certificate in `folder`, and gives its URL."""
    if not (program := shutil.which("nginx") or shutil.which("/usr/sbin/nginx")):
        pytest.skip("needs nginx")
    certificate(folder)
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    server = edit(re.search(r"```nginx\n(.*?)```", DEPLOYMENT.read_text(), re.S)[1])
    ours = {"listen 443": f"listen 127.0.0.1:{port}", "/etc/spantrial": folder}
    for documented, local in (ours | {"http://127.0.0.1:4318": collector_url}).items():
        assert documented in server
        server = server.replace(documented, str(local))
    paths = "".join(f"{name}_temp_path {folder}/{name};" for name in TEMPORARY)
    (config := folder / "nginx.conf").write_text(
        f"daemon off; master_process off; pid {folder}/nginx.pid; events {{}}\n"
        f"http {{ access_log off; {paths}\n{server}}}"
    )
    with subprocess.Popen([program, "-e", "stderr", "-c", config]) as process:
        try:
            wait_until(lambda: (folder / "nginx.pid").exists() or process.poll() is not None)
            assert process.poll() is None
            yield f"https://127.0.0.1:{port}"
        finally:
            process.terminate()
