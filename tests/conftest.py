import signal

# A shell starts a background job with Ctrl-C ignored, and the processes under test would inherit that.
signal.signal(signal.SIGINT, signal.default_int_handler)


def pytest_collection_modifyitems(items):
    """The stateful files are the longest. Begun last, they would end long after all the others."""
    items.sort(key=lambda item: item.path.parent.name != "stateful")
