"""Moves the scheduler's pages to a Unix socket in its private folder, and leaves their port to muster.

Dask's own TLS for them checks no client. And with it, a browser that hangs up could cost the scheduler another
connection: https://github.com/python/cpython/issues/148594. The scheduler listens before it calls a preload's
dask_setup, so this acts when it is imported.
"""

import os

from distributed import Scheduler
from distributed.http.routing import RoutingApplication
from tornado.httpserver import HTTPServer
from tornado.netutil import bind_unix_socket


def with_configured_preloads(init):
    """--preload names this file, which would take the place of the preloads in the user's configuration."""

    def wrapper(scheduler, *args, **kwargs):
        kwargs["preload"] = None
        init(scheduler, *args, **kwargs)

    return wrapper


def start_http_server(scheduler, routes, dashboard_address, **_):
    scheduler.http_application = RoutingApplication(routes)
    server = HTTPServer(scheduler.http_application)
    # The folder's own path may be too long for a socket.
    folder = os.open(os.path.dirname(__file__), os.O_PATH)
    server.add_socket(bind_unix_socket(f"/proc/self/fd/{folder}/pages.sock", mode=0o600))
    server.address, port = dashboard_address.rsplit(":", 1)
    server.port = int(port)
    scheduler.http_server = server
    scheduler.services["dashboard"] = server


Scheduler.__init__ = with_configured_preloads(Scheduler.__init__)
Scheduler.start_http_server = start_http_server
