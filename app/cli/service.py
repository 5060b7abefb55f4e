"""`serve`."""

import logging
import os
import socket
from contextlib import nullcontext
from pathlib import Path
from tempfile import TemporaryDirectory

import uvicorn

from app.cli.administration import prepare
from app.cli.workers import exit_on_sigterm, running_workers
from app.errors import InputError

_logger = logging.getLogger(__name__)


def address(host: str, port: int, tls: bool = False) -> str:
    host = {"0.0.0.0": "127.0.0.1", "::": "::1"}.get(host, host)
    scheme = "https" if tls else "http"
    return f"{scheme}://[{host}]:{port}" if ":" in host else f"{scheme}://{host}:{port}"


def check_port(host: str, port: int) -> None:
    try:
        socket.create_server((host, port), family=socket.AF_INET6 if ":" in host else socket.AF_INET).close()
    except OSError as error:
        raise InputError(
            f"Cannot listen on {host} port {port}; choose another with --port ({error.strerror})"
        ) from None


def run_service(
    host: str, port: int, processes: int, with_worker: bool, cert: Path | None = None, cert_key: Path | None = None
) -> None:
    if cert_key and not cert:
        raise InputError("--tls-key needs --tls-cert")
    exit_on_sigterm()
    check_port(host, port)
    settings = prepare()
    settings.admin_key()
    key = "PHENOSERVE_API_KEY" if settings.api_key else settings.key_file
    _logger.info("Starting on %s; the key is in %s", address(host, port, bool(cert)), key)
    with running_workers() if with_worker else nullcontext(), TemporaryDirectory() as counters:
        if processes > 1:
            os.environ["PROMETHEUS_MULTIPROC_DIR"] = counters
        uvicorn.run(
            "app.api.server:create_api",
            factory=True,
            host=host,
            port=port,
            workers=processes,
            ssl_certfile=cert,
            ssl_keyfile=cert_key,
            forwarded_allow_ips=settings.trusted_proxies,
            log_config=None,
            access_log=False,
            server_header=False,
            timeout_graceful_shutdown=10,
            timeout_worker_healthcheck=60,
        )
