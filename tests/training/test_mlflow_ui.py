import json
import os
import shutil
import signal
import subprocess
import sys

import pytest
from playwright.sync_api import expect, sync_playwright
from support import find_free_port, is_listening, wait_until


@pytest.mark.skipif(not shutil.which("chromium"), reason="needs chromium")
def test_two_runs_on_a_tracking_server_compare_in_its_ui(train, tmp_path):
    port = find_free_port()
    base_url = f"http://127.0.0.1:{port}"
    command = [sys.executable, "-m", "mlflow", "server", "--port", str(port), "--workers", "1"]
    environment = os.environ | {"MLFLOW_SERVER_ENABLE_JOB_EXECUTION": "false"}
    server = subprocess.Popen(command, cwd=tmp_path, env=environment, start_new_session=True)
    try:
        wait_until(lambda: is_listening(port))
        directories = [train("fundus", gamma=gamma, tracking_uri=base_url) for gamma in (0.7, 1.3)]
        run_ids = [
            json.loads((directory / "run.json").read_text())["mlflow_run_id"]
            for directory in directories
        ]
        with sync_playwright() as playwright:
            page = playwright.chromium.launch(executable_path=shutil.which("chromium")).new_page()
            page.route(lambda url: not url.startswith(base_url), lambda route: route.abort())
            page.goto(f'{base_url}/#/compare-runs?runs={json.dumps(run_ids)}&experiments=["1"]')
            gamma = page.get_by_role("row").filter(has_text="gamma")
            expect(gamma).to_contain_text("0.7", timeout=90_000)
            expect(gamma).to_contain_text("1.3")
            expect(page.get_by_role("row").filter(has_text="val_f1")).to_be_visible()
        assert len(list(tmp_path.rglob("bundle/models/model.pt"))) == 4  # Artifact and model.
    finally:
        os.killpg(server.pid, signal.SIGKILL)
        server.wait()
