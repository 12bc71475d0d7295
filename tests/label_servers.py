import json
import os
import shutil
import subprocess
from contextlib import contextmanager

import requests
import SimpleITK
from support import COMMAND, find_free_port, wait_until

from vessel_monai.inference.bundle import list_shipped_bundles
from vessel_monai.label_app.environment import prepare_environment


class Client:
    def __init__(self, port, process):
        self.port = port
        self.process = process

    def request(self, method, path, **options):
        return requests.request(
            method, f"http://127.0.0.1:{self.port}{path}", timeout=300, **options
        )

    def get(self, path, **query):
        return self.request("GET", path, params=query)

    def infer(self, model, image_id, **settings):
        query, form = {"image": image_id, "output": "image"}, {"params": json.dumps(settings)}
        return self.request("POST", f"/infer/{model}", params=query, data=form)

    def upload(self, image_id, path):
        files = {"file": (path.name, path.read_bytes())}
        return self.request("PUT", "/datastore/", params={"image": image_id}, files=files)

    def submit(self, image_id, path, tag="final", **parameters):
        query, files = {"image": image_id, "tag": tag}, {"label": (path.name, path.read_bytes())}
        form = {"params": json.dumps(parameters)}
        return self.request("PUT", "/datastore/label", params=query, data=form, files=files)

    def train(self, model, **settings):
        self.request("POST", f"/train/{model}", json=settings).raise_for_status()
        return wait_until(self._get_finished_training, seconds=900, pause=0.5)

    def _get_finished_training(self):
        task = self.get("/train/").json()
        return task["status"] not in ("SUBMITTED", "RUNNING") and task

    def is_ready(self):
        assert self.process.poll() is None, "the server has ended"
        try:
            return self.get("/info/").ok
        except requests.ConnectionError:
            return False


def read_volume(response, directory):
    """As Slicer does, by the extension of the response's file name."""
    assert response.ok, response.text
    path = directory / response.headers["content-disposition"].split('"')[1]
    path.write_bytes(response.content)
    return SimpleITK.ReadImage(path)


@contextmanager
def _run_server(command, **options):
    port = find_free_port()
    with subprocess.Popen([*command, "--port", str(port)], **options) as process:
        try:
            client = Client(port, process)
            wait_until(client.is_ready, seconds=600)
            yield client
        finally:
            process.terminate()
            try:
                process.wait(20)
            except subprocess.TimeoutExpired:
                process.kill()


def start_our_server(studies, *options):
    return _run_server([*COMMAND, "label", "--studies", studies, *options])


def start_stock_server(studies, apps, **training):
    """The commands of docs/monai-label.md."""
    monailabel = [prepare_environment(), "-m", "monailabel.main"]
    subprocess.run(
        [*monailabel, "apps", "--download", "--name", "monaibundle", "--output", apps], check=True
    )
    for bundle in list_shipped_bundles():
        copy = shutil.copytree(bundle.root, apps / "monaibundle/model" / bundle.root.name)
        recipe = bundle.read_json("configs/train.json") | training
        (copy / "configs/train.json").write_text(json.dumps(recipe))
    names = ",".join(bundle.root.name for bundle in list_shipped_bundles())
    settings = [
        "--conf",
        "models",
        names,
        "--conf",
        "zoo_source",
        "local",
        "--conf",
        "sam2",
        "false",
    ]
    locations = ["--app", apps / "monaibundle", "--studies", studies, "--host", "127.0.0.1"]
    environment = os.environ | {
        "MONAI_LABEL_DATASTORE_FILE_EXT": '["*.png", "*.jpg", "*.tif"]',
        "MLFLOW_DISABLE_TELEMETRY": "true",
    }
    command = [*monailabel, "start_server", *locations, *settings]
    return _run_server(command, cwd=apps, env=environment, stdout=subprocess.DEVNULL)
