"""Finding things on the console's page."""

import pytest
from playwright.sync_api import expect

from tests.ops.console.running import CHROMIUM

needs_chromium = pytest.mark.skipif(not CHROMIUM, reason="chromium is not on PATH")

expect.set_options(timeout=30_000)


def card(page, title):
    return page.get_by_role("region", name=title, exact=True)


def players(page, title="Top"):
    return card(page, title).locator("td a")


def button(within, name):
    return within.get_by_role("button", name=name, exact=True)


def confirm(page, verb, reason=None):
    dialog = page.get_by_role("dialog")
    if reason:
        dialog.get_by_label("Reason").fill(reason)
    button(dialog, verb).click()
    expect(dialog).to_have_count(0)
