"""The JSON API. Pages draw what its functions return, and change things only by calling it."""

from node.web.api import accounts, results, site, studies, trail

ROUTERS = (studies.router, results.router, site.router, trail.router, accounts.router)
