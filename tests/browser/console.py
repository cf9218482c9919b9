"""The console, as an experiment's owner works it."""

from urllib.parse import urlencode

from playwright.sync_api import expect

from tests.serving.install import path_of


class Console:
    def __init__(self, page, site):
        self.page, self.site = page, site
        self.dialog = page.get_by_role("dialog")
        self.main = page.get_by_role("main")

    def visit(self, name, **route):
        self.page.goto(f"{self.site.url}/#{urlencode({'experiment': name} | route)}")
        expect(self.main.locator("h1")).to_contain_text(name)

    def follow(self, link):
        self.page.get_by_role("link", name=link, exact=True).click()

    def press(self, button):
        self.main.get_by_role("button", name=button, exact=True).click()

    def field(self, label):
        return self.dialog.get_by_label(label, exact=True)

    def submit(self, fields=None):
        for label, value in (fields or {}).items():
            field = self.field(label)
            if field.evaluate("(field) => field.tagName") == "SELECT":
                field.select_option(value)
            else:
                field.fill(value)
        self.dialog.locator("button.primary").click()

    def save(self, fields=None):
        """Submit, and wait for the dialog to close."""
        self.submit(fields)
        expect(self.dialog).to_be_hidden()

    def objection(self, label):
        """What is said beside a field."""
        return self.field(label).locator("+ .objection")

    def row(self, name):
        return (
            self.main.get_by_role("row").filter(has=self.page.get_by_text(name, exact=True)).first
        )

    def figure(self, name, column):
        return self.row(name).locator(f"[data-label='{column}']")

    def settings(self, name):
        """As the server has them."""
        return self.site.ok("GET", path_of(name))["settings"]
