"""No Docker engine is needed: Compose checks the file, and its commands are then run directly."""

import json
import os
import shutil
import subprocess
from contextlib import ExitStack
from pathlib import Path

import pytest
import redis
import yaml

from app.settings import Settings
from tests.support.servers import Redis
from tests.support.service import launched, serving, wait_for

SECRETS = dict.fromkeys(("POSTGRES_PASSWORD", "REDIS_PASSWORD", "PHENOSERVE_API_KEY"), "made-up")


@pytest.fixture
def config(need, tmp_path):
    shutil.copy(Path(__file__).parents[2] / "docker-compose.yml", tmp_path)

    def run(settings):
        (tmp_path / ".env").write_text("".join(f"{name}={value}\n" for name, value in settings.items()))
        command, path = [need("docker-compose"), "config"], {"PATH": os.environ["PATH"]}
        return subprocess.run(command, cwd=tmp_path, env=path, capture_output=True, text=True)

    return run


@pytest.mark.parametrize("unset", SECRETS)
def test_no_secret_has_a_default(config, unset):
    result = config({name: value for name, value in SECRETS.items() if name != unset})
    assert result.returncode != 0
    assert "set it in .env" in result.stderr


def test_every_setting_reaches_the_containers_from_the_env_file(config):
    given = {f"PHENOSERVE_{name.upper()}": json.dumps({name: ["a b"]}) for name in Settings.model_fields}
    del given["PHENOSERVE_BROKER_PASSWORD"]  # which is REDIS_PASSWORD
    services = yaml.safe_load(config(SECRETS | given).stdout)["services"]
    for name in ("migrate", "api", "worker"):
        assert {setting: services[name]["environment"].get(setting) for setting in given} == given


def test_the_commands_make_a_service_with_no_shared_disk_and_behind_pgbouncer(config, need, pgbouncer, tmp_path):
    need("redis-server")
    services = yaml.safe_load(config(SECRETS).stdout)["services"]
    assert [name for name, service in services.items() if "healthcheck" not in service] == ["migrate"]
    assert [name for name, service in services.items() if "ports" in service] == ["api"]
    with ExitStack() as stack:
        broker = stack.enter_context(Redis())
        password = services["worker"]["environment"]["PHENOSERVE_BROKER_PASSWORD"]
        with redis.Redis.from_url(broker.url) as client:
            client.config_set("requirepass", password)
        settings = {
            "PHENOSERVE_DATABASE_URL": pgbouncer.new_database(),
            "PHENOSERVE_BROKER_URL": broker.url,
            "PHENOSERVE_BROKER_PASSWORD": password,
        }

        def start(machine, command):
            (tmp_path / machine).mkdir(exist_ok=True)
            return stack.enter_context(launched(tmp_path / machine, command, settings))

        def worker_is_well():
            return start("worker", services["worker"]["healthcheck"]["test"][2:]).wait() == 0

        assert start("migrate", services["migrate"]["command"]).wait() == 0
        assert not worker_is_well()
        start("worker", services["worker"]["command"])
        flags = [flag.replace("0.0.0.0", "127.0.0.1") for flag in services["api"]["command"][1:]]
        service = stack.enter_context(serving(tmp_path, *flags, **settings))
        model = service.train(service.upload(b"x,y\n" + b"1.5,1\n1.25,2\n9.5,8\n9.25,9\n" * 12), n_subtypes=2)
        assert service.members(model)["subtype"].n_unique() == 2
        assert wait_for(worker_is_well, 60)
        service.call("POST", f"{model}/assign", {"id": "new", "record": {"x": 1.5, "y": 1}})
        assert len(service.call("POST", "/v1/audit/search", {"patient_ids": ["new"]})["entries"]) == 1
