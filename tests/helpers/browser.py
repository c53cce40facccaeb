"""Debian's Chromium, headless, which reaches nothing but this machine."""

import re
from contextlib import contextmanager
from dataclasses import dataclass, field

from playwright.sync_api import Page, sync_playwright

from tests.helpers.common import system_tool

_QUIET = [
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
    "--disable-quic",
    "--no-first-run",
    "--no-proxy-server",
    "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
]
_WEBGL = ["--use-angle=swiftshader", "--enable-unsafe-swiftshader", "--disable-gpu-compositing"]
_OUTSIDE = re.compile(r"^https?://(?!127\.0\.0\.1(:\d+)?/)")  # with a function, each request would wait for Python
# Playwright's own events miss a promise that nothing awaits.
_REPORT_REJECTIONS = "addEventListener('unhandledrejection', event => console.error(`Unhandled: ${event.reason}`))"


@dataclass
class Tab:
    page: Page
    errors: list[str] = field(default_factory=list)  # exceptions, and errors on the console
    outside: list[str] = field(default_factory=list)  # requests for other hosts, which were aborted


@contextmanager
def chromium(*, webgl=False):
    """`webgl` draws in software, which a viewer needs and which costs seconds."""
    program = system_tool("chromium")
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(
            executable_path=program, args=_QUIET + (_WEBGL if webgl else ["--disable-gpu"])
        )
        try:
            yield browser
        finally:
            browser.close()


@contextmanager
def open_tab(browser, **options):
    """With cookies and storage of its own. `options` are those of Playwright's `new_context`."""
    with browser.new_context(
        **{"viewport": {"width": 1400, "height": 900}, "service_workers": "block"} | options
    ) as context:
        tab = Tab(context.new_page())

        def abort(route):
            tab.outside.append(route.request.url)
            route.abort()

        context.route(_OUTSIDE, abort)
        context.add_init_script(_REPORT_REJECTIONS)
        tab.page.on("pageerror", lambda error: tab.errors.append(str(error)))
        tab.page.on("console", lambda message: message.type == "error" and tab.errors.append(message.text))
        yield tab
