"""A service to break: `python shop.py [PORT]`. It makes its own traffic, and only v1 survives an empty basket."""

import sys
import threading
import time
from collections.abc import Callable
from itertools import cycle
from json import dumps

from prometheus_client import Counter, make_wsgi_app
from waitress import serve
from werkzeug import Request, Response

RELEASES: dict[str, Callable[[list[float]], float]] = {
    "v1": sum,
    "v2": lambda basket: sum(basket) - min(basket) / 10,
    "v3": lambda basket: sum(basket) - max(basket) / 10,
}
BASKETS: list[list[float]] = [[], [4.5], [1.2, 3.0], [9.99, 0.5, 2.0]]
REQUESTS = Counter("requests", "Baskets priced", ["status"])
deployed = ["v1"]


def price_baskets() -> None:
    served, failed = REQUESTS.labels("200"), REQUESTS.labels("500")
    for basket in cycle(BASKETS):
        try:
            RELEASES[deployed[-1]](basket)
            served.inc()
        except ValueError:
            failed.inc()
        time.sleep(0.05)


@Request.application
def app(request: Request) -> Response:
    match request.method, request.path.split("/")[1:]:
        case "GET", ["metrics"]:
            return Response.from_app(make_wsgi_app(), request.environ)
        case "PUT", ["releases", release] if release in RELEASES:
            deployed.append(release)
            return Response(f"The shop runs {release}.")
        case "GET", ["releases"]:
            return Response(
                dumps({"running": deployed[-1], "before": deployed[:-1]}), mimetype="application/json"
            )
    return Response("No such page or release.", 404)


if __name__ == "__main__":
    threading.Thread(target=price_baskets, daemon=True).start()
    serve(app, host="127.0.0.1", port=int(sys.argv[1]) if sys.argv[1:] else 8000)
