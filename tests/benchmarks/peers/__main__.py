"""In the peers' environment: run each plan that comes on stdin, and answer with a line of JSON."""

import importlib
import json
import sys
import tempfile
from pathlib import Path

module, url, parent = sys.argv[1:]
peer = importlib.import_module(f"tests.benchmarks.peers.{module}")
for line in sys.stdin:
    with tempfile.TemporaryDirectory(dir=parent) as folder:
        print(json.dumps(peer.run(url, line.strip(), Path(folder))), flush=True)
