import json

import pytest

from restow.cli.main import main
from tests.cli.test_plan import CLUSTERS


@pytest.fixture
def plan(tmp_path, capsys, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def run(inputs, *flags, hub=CLUSTERS, output="json"):
        (tmp_path / "hub.json").write_text(json.dumps(hub))
        (tmp_path / "in.yaml").write_text("\n---\n".join(map(json.dumps, inputs or ())))
        files = [] if inputs is None else ["-f", "in.yaml"]
        status = main(["plan", "--snapshot", "hub.json", *files, "-o", output, *flags])
        out, errors = capsys.readouterr()
        return status, json.loads(out) if out and output == "json" else out, errors

    return run
