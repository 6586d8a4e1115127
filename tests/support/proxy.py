"""nginx on loopback, with TLS and the configuration that the docs give."""

import subprocess
from contextlib import contextmanager

from tests.support.docs import examples
from tests.support.processes import started, wait_until_serving
from tests.support.servers import program

_CONFIG = """
daemon off; master_process off; pid nginx.pid; events {{}}
http {{
    access_log off; client_body_temp_path t; proxy_temp_path t; fastcgi_temp_path t;
    uwsgi_temp_path t; scgi_temp_path t;
    server {{
        listen 127.0.0.1:{port} ssl; ssl_certificate cert.pem; ssl_certificate_key key.pem;
        {location}
    }}
}}
"""


@contextmanager
def tls_proxy(folder, port, upstream):
    request = "req -x509 -newkey rsa:2048 -nodes -subj /CN=localhost -keyout key.pem -out cert.pem"
    subprocess.run(
        [program("openssl"), *request.split()], cwd=folder, check=True, capture_output=True
    )
    (location,) = examples("docs/deployment.md", "nginx")
    location = location.replace("http://127.0.0.1:8501", upstream)
    (folder / "nginx.conf").write_text(_CONFIG.format(port=port, location=location))
    log, command = folder / "nginx.log", [program("nginx"), "-e", "stderr"]
    with started("-p", folder, "-c", "nginx.conf", log=log, command=command) as process:
        wait_until_serving(process, port, log)
        yield
